airlock_component(builder LINKS LibArchive::LibArchive)

# Static, since it runs on any image. Of libarchive it takes only tar and four kinds of compression.
airlock_static_program(airlock-builder
  COMPONENTS builder model base
  PARTS base/child base/fd base/files base/result base/text model/checks model/egress/address model/egress/hostname
        model/egress/stand_in model/image_ref model/run_defaults model/web_url
  PACKAGES libcrypto liblzma libzstd zlib
  LIBRARIES archive boost_json bz2)
