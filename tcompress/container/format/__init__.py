"""The bytes of a .tcz file and of a blob, as formats/container.md specifies them."""
