/* tcompress: error-bounded compression from inside a simulation.
 *
 *     cc solver.c $(tcompress config --cflags --libs)
 *
 * A call that fails returns -1 or NULL, and tcz_error() then gives the cause. None ends the program.
 * `options` are the Python keywords, written as the inside of a TOML inline table, or NULL:
 *
 *     "abs_error=0.01, dims=['time', 'y', 'x'], attrs={units='K'}"
 *
 * Arrays are in C's order. `rank` is the number of axes, and so the length of `shape`, `start` and `count`. These never
 * count ghost cells: the option `ghosts` says how many surround the values in your array, as in ghosts=2,
 * ghosts=[0, 1, 1] or ghosts=[0, 0, [1, 2]]. Any thread may call; the calls take turns.
 */
#ifndef TCOMPRESS_H
#define TCOMPRESS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TCZ_MAX_RANK 32

typedef struct tcz_file tcz_file;
typedef struct tcz_stream tcz_stream;

/* The type of the values in your array. */
typedef enum {
    TCZ_INT8 = 1,
    TCZ_INT16,
    TCZ_INT32,
    TCZ_INT64,
    TCZ_UINT8,
    TCZ_UINT16,
    TCZ_UINT32,
    TCZ_UINT64,
    TCZ_FLOAT32,
    TCZ_FLOAT64,
    TCZ_COMPLEX64, /* two floats */
    TCZ_COMPLEX128 /* two doubles */
} tcz_type;

/* The cause of this thread's latest failure, or "". */
const char *tcz_error(void);

/* Start a file. Options: append, overwrite, workers, memory. tcompress_mpi.h has the same for many ranks. */
tcz_file *tcz_create(const char *path, const char *options);
/* Open a file to read it. Options: tier, workers, memory. */
tcz_file *tcz_open(const char *path, const char *options);
/* Make everything that has been written or appended durable. */
int tcz_flush(tcz_file *file);
/* Flush a file, and let go of it and its streams. It does the latter even if it fails. */
int tcz_close(tcz_file *file);
/* Let go of a file as it was at its last flush. One that was never flushed does not appear. */
int tcz_abort(tcz_file *file);

/* Start a variable that grows by steps of `shape`, or carry on with the file's stream of that name.
 * Options: a bound such as abs_error, the other keywords of a variable, ghosts, and dtype to store another type. */
tcz_stream *tcz_stream_open(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                            const char *options);
/* Copy a step, which is compressed in the background. */
int tcz_append(tcz_stream *stream, const void *values);
/* The same for values that lie apart, such as one member of an array of structures. `first` points to the first
 * value that is stored, and `strides` gives the bytes from a value to the next along each axis. */
int tcz_append_strided(tcz_stream *stream, const void *first, const int64_t *strides);
/* Return the number of steps, flushed or not. */
int64_t tcz_length(tcz_stream *stream);
/* Keep only the first `length` steps, and flush the file. */
int tcz_truncate(tcz_stream *stream, int64_t length);

/* Store an array that does not grow. Options: a bound, the other keywords of a variable, and ghosts. */
int tcz_write(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape, const void *values,
              const char *options);

/* Under MPI: `shape` is the whole, of which this rank holds `count` cells from `start`. A count may be 0.
 * Of a variable that is started without a region, such as the time, rank 0's values are stored. */
tcz_stream *tcz_stream_open_region(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                                   const int64_t *start, const int64_t *count, const char *options);
int tcz_write_region(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                     const int64_t *start, const int64_t *count, const void *values, const char *options);

/* Return a variable's number of axes, and put their lengths in `shape`, which has room for `capacity`.
 * The steps of a stream are its axis 0. A file that is being written is read as it was at its last flush. */
int tcz_shape(tcz_file *file, const char *name, int capacity, int64_t *shape);
/* Read `count` cells from `start` along each axis. Options: ghosts, which are left as they are. */
int tcz_read(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *start, const int64_t *count,
             void *values, const char *options);

/* Set an attribute of the file. Those of a variable are its option attrs. */
int tcz_set_attr(tcz_file *file, const char *name, tcz_type type, int64_t count, const void *values);
int tcz_set_attr_text(tcz_file *file, const char *name, const char *text);
/* Get an attribute of a variable, or of the file if `variable` is NULL. `capacity` includes the closing NUL. */
int tcz_get_attr(tcz_file *file, const char *variable, const char *name, tcz_type type, int64_t count, void *values);
int tcz_get_attr_text(tcz_file *file, const char *variable, const char *name, char *text, size_t capacity);

/* What follows is for tcompress_mpi.h and the Fortran modules. */

enum { TCZ_MPI_MAX, TCZ_MPI_BROADCAST, TCZ_MPI_SEND, TCZ_MPI_RECEIVE, TCZ_MPI_FREE };

/* The ranks that share a file. The library is compiled without MPI, and reaches the solver's through `operate`. */
typedef struct {
    int comm, rank, size; /* Fortran's handle of a communicator; size is 0 if there is none */
    int (*operate)(int comm, int operation, void *data, int count, int peer);
} tcz_team;

tcz_file *tcz_create_shared(const char *path, const tcz_team *team, const char *options);

#ifdef __cplusplus
}
#endif
#endif
