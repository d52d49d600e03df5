! For test_fortran.py.
program arrays
    use, intrinsic :: iso_fortran_env
    use, intrinsic :: ieee_arithmetic
    use tcompress
    implicit none
    type(tcz_file) :: file
    type(tcz_stream) :: T, clock, never_opened
    real(real64) :: u(0:6, 0:5), box(2, 3), dt
    real(real32) :: row(5)
    integer(int16) :: seven(2, 1, 3, 1, 2, 2, 2)
    integer(int64), allocatable :: lengths(:)
    character(40) :: path = "run.tcz", title
    integer :: step, x, y

    call refused(tcz_append(never_opened, u), "never opened")
    call ok(tcz_create(file, path))
    call refused(tcz_stream_open(T, file, "T", TCZ_FLOAT64, [5, 4], "dims=['time', 'y', 'x']"), "steps come last")
    call refused(tcz_stream_open(T, file, "T", TCZ_FLOAT64, [5.0, 4.0], "lossless=true"), "whole numbers")
    call ok(tcz_stream_open(T, file, "T", TCZ_FLOAT32, shape(u) - 2, &
                            "abs_error=1d-3, ghosts=1, dims=['x', 'y', 'time'], chunks=[5, 2, 3], attrs={units='K'}"))
    call ok(tcz_stream_open(clock, file, "time", TCZ_FLOAT64, options="lossless=.true."))
    do step = 1, 4
        u = ieee_value(dt, ieee_quiet_nan)
        do concurrent(x=1:5, y=1:4)
            u(x, y) = 100*step + 10*y + x
        end do
        call ok(tcz_append(T, u))
        call ok(tcz_append(clock, 0.5_real64*step))
    end do
    call refused(tcz_append(T, transpose(u)), "shape (7, 6), ghost cells included, not (6, 7)")
    call ok(tcz_truncate(clock, 3))
    call ok(int(tcz_length(T) - 4))

    seven = reshape([(int(x, int16), x=1, size(seven))], shape(seven))
    call ok(tcz_write(file, "seven", seven, "lossless=true"))
    call ok(tcz_write(file, "section", u(1:5:2, 4:1:-1), "range_error=1e-3, range_per=2"))
    call refused(tcz_write(file, "d", u, "derived={'diff(d, axis=1)'=0.1}"), "by their names")
    call ok(tcz_write(file, "wave", cmplx(u(1:2, 1), 1, real32), "lossless=true"))
    call ok(tcz_set_attr(file, "title", "heat"))
    call ok(tcz_set_attr(file, "dt", 0.5_real64))
    call ok(tcz_set_attr(file, "cells", [5, 4]))
    call ok(tcz_close(file))

    call ok(tcz_open(file, path))
    call ok(tcz_shape(file, "T", lengths))
    call ok(count(lengths /= [5, 4, 4]))
    call ok(tcz_read(file, "T", box, start=[2_int64, 1_int64, 3_int64]))
    call ok(count(abs(box - reshape([312, 313, 322, 323, 332, 333], [2, 3])) > 1e-3))
    row = 0
    call ok(tcz_read(file, "T", row(1:5:2), start=[1, 2, 2], count=[1, 1, 3]))
    call ok(count(abs(row - [221, 0, 321, 0, 421]) > 1e-3))
    call refused(tcz_read(file, "T", box, start=[0, 1, 1]), "from 1 on")
    call refused(tcz_read(file, "T", box, start=[5, 1, 1]), "(2, 3, 1) cells from (5, 1, 1) do not lie in")
    call refused(tcz_read(file, "T", box, count=[5, 4, 4]), "must have the shape (5, 4, 4), not (2, 3)")
    call ok(tcz_get_attr(file, "dt", dt))
    call ok(tcz_get_attr(file, "units", title, variable="T"))
    call ok(merge(0, 1, title == "K" .and. nint(10*dt) == 5))
    call ok(tcz_close(file))

contains

    subroutine ok(status)
        integer, intent(in) :: status
        if (status /= 0) error stop tcz_error()
    end subroutine

    subroutine refused(status, words)
        integer, intent(in) :: status
        character(*), intent(in) :: words
        if (status /= -1) error stop "not refused: "//words
        if (index(tcz_error(), words) == 0) error stop tcz_error()
    end subroutine

end program
