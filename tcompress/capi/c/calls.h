/* The one entry to calls.c, which the C functions and the Fortran module share. */
#include "messages.h"

/* A handle is a serial number times this, plus the number of a stream's axes. */
enum { RANKS = TCZ_MAX_RANK + 1 };

/* Make the call that helper.py knows by `call_name`. Return its result or the handle that it has made, or -1. */
int64_t tcz_perform(const char *call_name, const struct call *call, const char *name, const char *text, void *values,
                    const tcz_team *team);
