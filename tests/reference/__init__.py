"""A slow, plain decoder of chunks that follows formats/{chunk,coder,models}.md, and uses nothing of tcompress.

It proves the specification. It trusts its input, and leaves out the models of formats/more-models.md.
"""
