# Source packages from this machine's Debian mirrors, with no change to its own apt. For sh's `.`.

# Makes FOLDER, enters it, and reads the mirrors' lists into it.
open_sources() {
	mkdir -p "$1/lists/partial" "$1/sources"
	cd "$1"
	for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
		grep -qsE '^[^#]*(debian|ubuntu)' "$list" || continue
		sed -E -e '/^deb-src /d' -e 's/^deb (.*)/&\ndeb-src \1/' -e 's/^Types:.*/Types: deb deb-src/' \
			"$list" > "sources/${list##*/}"
	done
	apt update || true # one mirror without sources must not stop the others
}

apt() {
	apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/sources" \
		-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Acquire::Languages=none \
		-o APT::Sandbox::User="$(id -un)" "$@"
}

# Takes any revision of PACKAGE whose version begins with PREFIX, since a mirror may lack some.
download_source() {
	for revision in $(/usr/lib/apt/apt-helper cat-file lists/*_Sources* |
		sed -n "/^Package: $1\$/,/^\$/s/^Version: //p"); do
		case $revision in "$2"*)
			apt source --download-only "$1=$revision" > /dev/null 2>&1 && return
		esac
	done
	return 1
}
