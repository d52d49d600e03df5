"""A slow, plain decoder of chunks and files that follows the pages of formats/, and uses nothing of tcompress.

It proves the specification, and trusts its input.
"""
