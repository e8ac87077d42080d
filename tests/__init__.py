"""A regular package, since sleap-io installs one of this name, which would hide a namespace package."""
