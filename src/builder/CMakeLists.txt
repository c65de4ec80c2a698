airlock_component(builder LINKS LibArchive::LibArchive OpenSSL::SSL)

# Static, since it runs on any image. Of libarchive it takes only tar and four kinds of compression.
airlock_static_program(airlock-builder
  COMPONENTS builder model base
  PARTS base/crypto base/fd base/files base/result base/text model/checks model/egress/address
        model/egress/hostname model/egress/stand_in model/image_ref model/run_defaults model/web_url
  PACKAGES liblzma libssl libzstd zlib
  LIBRARIES archive boost_json bz2)
