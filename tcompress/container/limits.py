"""The limits of the format. Writers refuse what passes them, and readers check them before allocating."""

MAX_RANK = 32
MAX_BYTES = 2**62  # of one variable, decoded
MAX_CHUNK_VALUES = 2**27
MAX_CHUNK_BYTES = 2**31  # decoded
MAX_METADATA_BYTES = 2**28  # names, attributes and the top of the index together, before compression
MAX_NESTING = 32  # of lists and dictionaries in an attribute
