! One tcompress file for all ranks of a communicator. tcompress_mpi.h describes it, and does the same for C.
!
!     mpif90 $(tcompress config --fortran --mpi) solver.f90 $(tcompress config --libs)
module tcompress_mpi
    use, intrinsic :: iso_c_binding
    use mpi_f08
    use tcompress
    implicit none
    private
    public :: tcz_create_mpi

    enum, bind(c)
        enumerator :: TCZ_MPI_MAX, TCZ_MPI_BROADCAST, TCZ_MPI_SEND, TCZ_MPI_RECEIVE
    end enum

    ! The communicator is a type(MPI_Comm), or the integer of `use mpi` and mpif.h.
    interface tcz_create_mpi
        module procedure create_from_type, create_from_integer
    end interface

contains

    integer function create_from_type(file, path, comm, options) result(status)
        type(tcz_file), intent(out) :: file
        character(*), intent(in) :: path
        type(MPI_Comm), intent(in) :: comm
        character(*), intent(in), optional :: options
        type(tcz_team) :: team
        type(MPI_Comm) :: own
        integer :: rank, ranks
        team = tcz_team(0, 0, 0, c_funloc(operate))
        if (is_running() .and. comm /= MPI_COMM_NULL) then
            call MPI_Comm_dup(comm, own, status)
            if (status == MPI_SUCCESS) then
                call MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN)
                call MPI_Comm_rank(own, rank)
                call MPI_Comm_size(own, ranks)
                team = tcz_team(own%MPI_VAL, rank, ranks, team%operate)
            end if
        end if
        status = tcz_create_shared(file, path, team, options)
    end function

    integer function create_from_integer(file, path, comm, options) result(status)
        type(tcz_file), intent(out) :: file
        character(*), intent(in) :: path
        integer, intent(in) :: comm
        character(*), intent(in), optional :: options
        status = create_from_type(file, path, MPI_Comm(comm), options)
    end function

    logical function is_running()
        logical :: has_started, has_ended
        call MPI_Initialized(has_started)
        call MPI_Finalized(has_ended)
        is_running = has_started .and. .not. has_ended
    end function

    integer(c_int) function operate(handle, operation, data, count, peer) bind(c, name="tcz_fortran_mpi_operate")
        integer(c_int), value :: handle, operation, count, peer
        type(c_ptr), value :: data
        integer(c_int8_t), pointer, contiguous :: bytes(:)
        integer(c_int64_t), pointer, contiguous :: numbers(:)
        type(MPI_Comm) :: comm
        integer :: error
        operate = MPI_ERR_COMM
        if (.not. is_running()) return
        comm%MPI_VAL = handle
        call c_f_pointer(data, bytes, [count])
        call c_f_pointer(data, numbers, [count])
        select case (operation)
        case (TCZ_MPI_MAX); call MPI_Allreduce(MPI_IN_PLACE, numbers, int(count), MPI_INTEGER8, MPI_MAX, comm, error)
        case (TCZ_MPI_BROADCAST); call MPI_Bcast(bytes, int(count), MPI_BYTE, int(peer), comm, error)
        case (TCZ_MPI_SEND); call MPI_Ssend(bytes, int(count), MPI_BYTE, int(peer), 0, comm, error)
        case (TCZ_MPI_RECEIVE); call MPI_Recv(bytes, int(count), MPI_BYTE, int(peer), 0, comm, MPI_STATUS_IGNORE, error)
        case default; call MPI_Comm_free(comm, error)
        end select
        operate = error
    end function

end module
