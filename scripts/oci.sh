# shellcheck shell=bash
# Makes container images from Debian's packages and files, with no daemon and no registry. Needs common.sh.

new_layout() {
  umoci init --layout "$1"
  umoci new --image "$1:image"
}

install_debian_layout() {
  local directory=$1 release=$2 packages=$3
  step "Making a layer of Debian $release; this takes a few minutes, once"
  mkdir "$directory"
  # mmdebstrap copies in this machine's name and resolvers.
  # shellcheck disable=SC2016  # The hook has a shell of its own.
  as_root mmdebstrap --quiet --mode=root --variant=apt --format=tar --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='rm -f "$1/etc/hostname" "$1/etc/resolv.conf" "$1"/etc/ssl/private/*' \
    "$release" - ${AIRLOCK_MIRROR:+"${AIRLOCK_MIRROR%%,*}"} >"$directory/layer.tar"
  new_layout "$directory/layout"
  umoci raw add-layer --image "$directory/layout:image" "$directory/layer.tar"
  umoci gc --layout "$directory/layout"
  rm "$directory/layer.tar"
}

# debian_layout LAYOUT PACKAGE...: an image of this machine's release of Debian. Its layer is cached for the
# rest of the calendar week, so an image lacks at most a week of Debian's updates.
debian_layout() {
  local release packages cached
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  packages=$(printf '%s\n' "${@:2}" | sort -u | paste -sd,)
  cached=$CACHE/layer-$(digest <<<"$release $packages ${AIRLOCK_MIRROR:-} $(declare -f install_debian_layout)")
  [[ $(date --utc --reference "$cached/complete" +%G%V 2>/dev/null) == "$(date --utc +%G%V)" ]] ||
    rm -f "$cached/complete"
  install_once install_debian_layout "$cached" "$release" "$packages"
  cp -R "$cached/layout" "$1"
}

# add_layer LAYOUT TREE: the same files always give the same layer.
add_layer() {
  tar --create --file "$2.tar" --directory "$2" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner .
  umoci raw add-layer --image "$1:image" --history.created 1970-01-01T00:00:00Z "$2.tar"
  rm "$2.tar"
}

# write_archive LAYOUT NAME FILE [OPTION OF umoci config]...
write_archive() {
  umoci config --image "$1:image" --no-history --created 1970-01-01T00:00:00Z "${@:4}"
  umoci gc --layout "$1"
  # containerd takes the name from the first, and other tools from the second. NAME needs no escaping.
  sed -i -E 's|("org.opencontainers.image.ref.name"):"image"|"io.containerd.image.name":"'"$2"'",\1:"'"$2"'"|' \
    "$1/index.json"
  tar --create --file "$3" --directory "$1" oci-layout index.json blobs
}
