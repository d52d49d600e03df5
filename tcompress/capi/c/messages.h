/* What the library and its helper say to each other. messages.py has the same, and fortran/tcompress.f90.in the call.
 *
 * The library sends a request. The helper sends messages, each of which gets an answer, and then DONE.
 */
#include "tcompress.h"

struct axes {
    int64_t rank, at[TCZ_MAX_RANK]; /* the rank of axes that were not given is ABSENT */
};
enum { ABSENT = INT32_MIN };

/* The numbers of a call. Which of them count depends on its name. */
struct call {
    int64_t handle, type, number, is_fortran;
    struct axes shape, start, count;
    struct axes extents; /* of the caller's array, which Fortran knows */
    struct axes strides;
};

enum { CALL_NAME, NAME, TEXT, FOLDER, TEXTS };
enum { NO_VALUES, VALUES_TO_FETCH, VALUES_IN_SLOT };

/* The texts follow it. */
struct request {
    int64_t new_handle, values, team_rank, team_size, text_sizes[TEXTS];
    struct call call;
};

enum {
    DONE,      /* with the call's result, or with -1 and the cause */
    FETCH,     /* copy from the caller's array to the shared memory that comes with this, by a layout */
    STORE,     /* copy the other way */
    KEEP,      /* FETCH, and keep the memory as a stream's slot; its number is 1 if appends need not wait */
    VOTE,      /* find the largest of each number among the ranks */
    GATHER,    /* pass the payloads of the other ranks to rank 0's helper, each after its size */
    BROADCAST, /* pass rank 0's payload, after its size, to the other helpers */
};
enum { NUMBERS = 3 };

struct message {
    int64_t kind, payload_size, numbers[NUMBERS];
};

struct answer {
    int64_t error, numbers[NUMBERS];
};

/* Runs of bytes in the caller's array. In shared memory they lie one after the other, and take `size` in all. */
struct layout {
    int64_t size, offset, run;
    struct axes lengths, strides;
};
