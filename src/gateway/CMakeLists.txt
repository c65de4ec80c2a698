airlock_component(gateway USES http wire LINKS OpenSSL::SSL PkgConfig::cares PkgConfig::nghttp2)
add_dependencies(airlock_gateway wire_generated)

# Static, since its root is empty.
airlock_static_program(airlock-gateway
  COMPONENTS gateway http wire model base
  PARTS base/asio base/certificate base/clock base/crypto base/fd base/files base/loop base/packet base/result
        base/stream base/task base/text http/message http/parser model/egress/address model/egress/blocks
        model/egress/decide model/egress/hostname model/egress/path model/egress/stand_in wire/frame
        wire/from_gateway wire/to_gateway
  PROTOCOL gateway
  PACKAGES libcares libnghttp2 libssl)
