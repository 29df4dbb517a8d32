! StarPU 1.4's Fortran interface, on Sidus: everything but MPI. Compile this file with your program.
!
! fstarpu_x does what C's starpu_x does. Handles, codelets, tasks and the other objects are all type(c_ptr).
! Indices count from 0, and strings end with c_null_char. Dummy arguments have StarPU's names, for programs that
! pass them by keyword.
!
! Each procedure needs an interface body of its own. With `procedure(shared), bind(C)`, gfortran 12 ignores `value`
! from a routine's second call on. Names that begin with sidus_ are not for programs; they are public because
! gfortran warns of a private name that is bind(C).
module fstarpu_mod
  use, intrinsic :: iso_c_binding
  implicit none

  ! ---- Constants. They have their values once fstarpu_init has been called. ----

  ! Access modes. Join one of the first line with any of the second, using .ior.
  type(c_ptr), protected :: FSTARPU_R, FSTARPU_W, FSTARPU_RW, FSTARPU_SCRATCH, FSTARPU_REDUX, FSTARPU_MPI_REDUX
  type(c_ptr), protected :: FSTARPU_COMMUTE, FSTARPU_SSEND, FSTARPU_LOCALITY

  ! The keywords of a task's list, by what follows them.
  ! An address, and then a size in bytes such as FSTARPU_SZ_C_INT:
  type(c_ptr), protected :: FSTARPU_VALUE, FSTARPU_CL_ARGS, FSTARPU_CL_ARGS_NFREE
  ! An array, and then the address of its length:
  type(c_ptr), protected :: FSTARPU_DATA_ARRAY, FSTARPU_DATA_MODE_ARRAY
  ! The address of a length, and then that of an array of tasks:
  type(c_ptr), protected :: FSTARPU_TASK_DEPS_ARRAY
  ! The address of an integer(c_int):
  type(c_ptr), protected :: FSTARPU_PRIORITY, FSTARPU_EXECUTE_ON_WORKER, FSTARPU_WORKER_ORDER, FSTARPU_SCHED_CTX, &
                            FSTARPU_EXECUTE_ON_NODE, FSTARPU_NODE_SELECTION_POLICY, FSTARPU_HYPERVISOR_TAG, &
                            FSTARPU_POSSIBLY_PARALLEL, FSTARPU_TASK_COLOR, FSTARPU_TASK_SYNCHRONOUS, &
                            FSTARPU_TASK_END_DEP
  ! The address of an integer(c_long_long):
  type(c_ptr), protected :: FSTARPU_TAG, FSTARPU_TAG_ONLY
  ! The address of a real(c_double):
  type(c_ptr), protected :: FSTARPU_FLOPS
  ! A handle; a mask such as FSTARPU_CPU; the address of a string; that of one byte for each buffer; any pointer:
  type(c_ptr), protected :: FSTARPU_EXECUTE_ON_DATA, FSTARPU_EXECUTE_WHERE, FSTARPU_NAME, &
                            FSTARPU_HANDLES_SEQUENTIAL_CONSISTENCY, FSTARPU_TASK_SCHED_DATA
  ! A subroutine, as transfer(c_funloc(f), c_null_ptr):
  type(c_ptr), protected :: FSTARPU_CALLBACK, FSTARPU_PROLOGUE_CALLBACK, FSTARPU_PROLOGUE_CALLBACK_POP
  ! Its argument. Those without _NFREE take memory from C's malloc, and free it:
  type(c_ptr), protected :: FSTARPU_CALLBACK_ARG, FSTARPU_CALLBACK_ARG_NFREE, &
                            FSTARPU_PROLOGUE_CALLBACK_ARG, FSTARPU_PROLOGUE_CALLBACK_ARG_NFREE, &
                            FSTARPU_PROLOGUE_CALLBACK_POP_ARG, FSTARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE
  ! Both:
  type(c_ptr), protected :: FSTARPU_CALLBACK_WITH_ARG, FSTARPU_CALLBACK_WITH_ARG_NFREE

  ! The keywords of a context's list. These are followed by a pointer,
  type(c_ptr), protected :: FSTARPU_SCHED_CTX_POLICY_NAME, FSTARPU_SCHED_CTX_POLICY_STRUCT, &
                            FSTARPU_SCHED_CTX_POLICY_INIT, FSTARPU_SCHED_CTX_USER_DATA
  ! these by the address of an integer(c_int),
  type(c_ptr), protected :: FSTARPU_SCHED_CTX_POLICY_MIN_PRIO, FSTARPU_SCHED_CTX_POLICY_MAX_PRIO, &
                            FSTARPU_SCHED_CTX_HIERARCHY_LEVEL, FSTARPU_SCHED_CTX_NESTED
  ! and this by nothing.
  type(c_ptr), protected :: FSTARPU_SCHED_CTX_AWAKE_WORKERS

  ! Types of worker, and the masks that say where a task may run.
  type(c_ptr), protected :: FSTARPU_CPU_WORKER, FSTARPU_CUDA_WORKER, FSTARPU_OPENCL_WORKER, FSTARPU_ANY_WORKER
  type(c_ptr), protected :: FSTARPU_CPU, FSTARPU_CUDA, FSTARPU_OPENCL, FSTARPU_NOWHERE

  ! The flags of a kernel, and the flags and types of a codelet.
  type(c_ptr), protected :: FSTARPU_CUDA_ASYNC, FSTARPU_OPENCL_ASYNC
  type(c_ptr), protected :: FSTARPU_CODELET_SIMGRID_EXECUTE, FSTARPU_CODELET_SIMGRID_EXECUTE_AND_INJECT
  type(c_ptr), protected :: FSTARPU_SEQ, FSTARPU_SPMD, FSTARPU_FORKJOIN

  ! Types of performance model.
  type(c_ptr), protected :: FSTARPU_HISTORY_BASED, FSTARPU_REGRESSION_BASED, FSTARPU_NL_REGRESSION_BASED, &
                            FSTARPU_MULTIPLE_REGRESSION_BASED

  ! Sizes in bytes. The numbers are kinds, so FSTARPU_SZ_COMPLEX8 is 16.
  type(c_ptr), protected :: FSTARPU_SZ_C_CHAR, FSTARPU_SZ_C_INT, FSTARPU_SZ_C_SIZE_T, FSTARPU_SZ_C_INTPTR_T, &
                            FSTARPU_SZ_C_PTR, FSTARPU_SZ_C_FLOAT, FSTARPU_SZ_C_DOUBLE
  type(c_ptr), protected :: FSTARPU_SZ_CHARACTER, FSTARPU_SZ_INTEGER, FSTARPU_SZ_REAL, FSTARPU_SZ_DOUBLE_PRECISION, &
                            FSTARPU_SZ_COMPLEX
  type(c_ptr), protected :: FSTARPU_SZ_INT4, FSTARPU_SZ_INT8, FSTARPU_SZ_REAL4, FSTARPU_SZ_REAL8, &
                            FSTARPU_SZ_COMPLEX4, FSTARPU_SZ_COMPLEX8

  integer(c_int), protected :: FSTARPU_NMAXBUFS
  integer(c_int), protected, target :: FSTARPU_DEFAULT_PRIO

  interface operator(.ior.)
    module procedure or_cptrs
  end interface

  ! ---- Starting and stopping. fstarpu_init is at the end of the file. ----

  interface
    type(c_ptr) function fstarpu_conf_allocate() bind(C)
      import
    end function
    subroutine fstarpu_conf_init(conf) bind(C, name='starpu_conf_init')
      import
      type(c_ptr), value :: conf
    end subroutine
    subroutine fstarpu_conf_free(conf) bind(C)
      import
      type(c_ptr), value :: conf
    end subroutine
    subroutine fstarpu_shutdown() bind(C, name='starpu_shutdown')
    end subroutine
    subroutine fstarpu_pause() bind(C, name='starpu_pause')
    end subroutine
    subroutine fstarpu_resume() bind(C, name='starpu_resume')
    end subroutine
    integer(c_int) function fstarpu_is_paused() bind(C, name='starpu_is_paused')
      import
    end function

    subroutine fstarpu_conf_set_ncpu(conf, ncpu) bind(C)
      import
      type(c_ptr), value :: conf
      integer(c_int), value :: ncpu
    end subroutine
    subroutine fstarpu_conf_set_ncuda(conf, ncuda) bind(C)
      import
      type(c_ptr), value :: conf
      integer(c_int), value :: ncuda
    end subroutine
    subroutine fstarpu_conf_set_nopencl(conf, nopencl) bind(C)
      import
      type(c_ptr), value :: conf
      integer(c_int), value :: nopencl
    end subroutine
    subroutine fstarpu_conf_set_sched_policy_name(conf, policy_name) bind(C)
      import
      type(c_ptr), value :: conf
      character(kind=c_char), intent(in) :: policy_name(*)
    end subroutine
    subroutine fstarpu_conf_set_min_prio(conf, min_prio) bind(C)
      import
      type(c_ptr), value :: conf
      integer(c_int), value :: min_prio
    end subroutine
    subroutine fstarpu_conf_set_max_prio(conf, max_prio) bind(C)
      import
      type(c_ptr), value :: conf
      integer(c_int), value :: max_prio
    end subroutine
  end interface

  ! ---- Registering data. With a home_node of -1 and a null ptr, the runtime allocates it. ----

  interface
    subroutine fstarpu_void_data_register(dh) bind(C, name='starpu_void_data_register')
      import
      type(c_ptr), intent(out) :: dh
    end subroutine
    subroutine fstarpu_variable_data_register(dh, home_node, ptr, elt_size) &
        bind(C, name='starpu_variable_data_register')
      import
      type(c_ptr), intent(out) :: dh
      type(c_ptr), value :: ptr
      integer(c_int), value :: home_node
      integer(c_size_t), value :: elt_size
    end subroutine
    subroutine fstarpu_vector_data_register(dh, home_node, ptr, nx, elt_size) &
        bind(C, name='starpu_vector_data_register')
      import
      type(c_ptr), intent(out) :: dh
      type(c_ptr), value :: ptr
      integer(c_int), value :: home_node, nx
      integer(c_size_t), value :: elt_size
    end subroutine
    ! For a(ld, ny), of which the first nx rows are the data.
    subroutine fstarpu_matrix_data_register(dh, home_node, ptr, ld, nx, ny, elt_size) &
        bind(C, name='starpu_matrix_data_register')
      import
      type(c_ptr), intent(out) :: dh
      type(c_ptr), value :: ptr
      integer(c_int), value :: home_node, ld, nx, ny
      integer(c_size_t), value :: elt_size
    end subroutine
    ! ldy, ldz and ldt count the elements between neighbours in the second, third and fourth dimensions.
    subroutine fstarpu_block_data_register(dh, home_node, ptr, ldy, ldz, nx, ny, nz, elt_size) &
        bind(C, name='starpu_block_data_register')
      import
      type(c_ptr), intent(out) :: dh
      type(c_ptr), value :: ptr
      integer(c_int), value :: home_node, ldy, ldz, nx, ny, nz
      integer(c_size_t), value :: elt_size
    end subroutine
    subroutine fstarpu_tensor_data_register(dh, home_node, ptr, ldy, ldz, ldt, nx, ny, nz, nt, elt_size) &
        bind(C, name='starpu_tensor_data_register')
      import
      type(c_ptr), intent(out) :: dh
      type(c_ptr), value :: ptr
      integer(c_int), value :: home_node, ldy, ldz, ldt, nx, ny, nz, nt
      integer(c_size_t), value :: elt_size
    end subroutine
    subroutine fstarpu_data_register_same(dh_dst, dh_src) bind(C, name='starpu_data_register_same')
      import
      type(c_ptr), intent(out) :: dh_dst
      type(c_ptr), value :: dh_src
    end subroutine

    ! These give a registered handle a buffer of the program's own on one node.
    subroutine fstarpu_variable_ptr_register(dh, node, ptr, dev_handle, offset) &
        bind(C, name='starpu_variable_ptr_register')
      import
      type(c_ptr), value :: dh, ptr, dev_handle
      integer(c_int), value :: node
      integer(c_size_t), value :: offset
    end subroutine
    subroutine fstarpu_vector_ptr_register(dh, node, ptr, dev_handle, offset) bind(C, name='starpu_vector_ptr_register')
      import
      type(c_ptr), value :: dh, ptr, dev_handle
      integer(c_int), value :: node
      integer(c_size_t), value :: offset
    end subroutine

    subroutine fstarpu_matrix_ptr_register(dh, node, ptr, dev_handle, offset, ld) &
        bind(C, name='starpu_matrix_ptr_register')
      import
      type(c_ptr), value :: dh, ptr, dev_handle
      integer(c_int), value :: node, ld
      integer(c_size_t), value :: offset
    end subroutine
    subroutine fstarpu_block_ptr_register(dh, node, ptr, dev_handle, offset, ldy, ldz) &
        bind(C, name='starpu_block_ptr_register')
      import
      type(c_ptr), value :: dh, ptr, dev_handle
      integer(c_int), value :: node, ldy, ldz
      integer(c_size_t), value :: offset
    end subroutine
    subroutine fstarpu_tensor_ptr_register(dh, node, ptr, dev_handle, offset, ldy, ldz, ldt) &
        bind(C, name='starpu_tensor_ptr_register')
      import
      type(c_ptr), value :: dh, ptr, dev_handle
      integer(c_int), value :: node, ldy, ldz, ldt
      integer(c_size_t), value :: offset
    end subroutine
  end interface

  ! ---- Using a handle. ----

  interface
    subroutine fstarpu_data_release(dh) bind(C, name='starpu_data_release')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_unregister(dh) bind(C, name='starpu_data_unregister')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_unregister_no_coherency(dh) bind(C, name='starpu_data_unregister_no_coherency')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_unregister_submit(dh) bind(C, name='starpu_data_unregister_submit')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_invalidate(dh) bind(C, name='starpu_data_invalidate')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_invalidate_submit(dh) bind(C, name='starpu_data_invalidate_submit')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_deinitialize(dh) bind(C, name='starpu_data_deinitialize')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_deinitialize_submit(dh) bind(C, name='starpu_data_deinitialize_submit')
      import
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_data_wont_use(dh) bind(C, name='starpu_data_wont_use')
      import
      type(c_ptr), value :: dh
    end subroutine

    subroutine fstarpu_data_release_on_node(dh, node) bind(C, name='starpu_data_release_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node
    end subroutine
    subroutine fstarpu_data_request_allocation(dh, node) bind(C, name='starpu_data_request_allocation')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node
    end subroutine
    ! The stray letter is StarPU's.
    subroutine fstarpug_data_ptr_register(dh, node) bind(C, name='starpu_data_ptr_register')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node
    end subroutine
    subroutine fstarpu_data_fetch_on_node(dh, node, async) bind(C, name='starpu_data_fetch_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node, async
    end subroutine
    subroutine fstarpu_data_prefetch_on_node(dh, node, async) bind(C, name='starpu_data_prefetch_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node, async
    end subroutine
    subroutine fstarpu_data_idle_prefetch_on_node(dh, node, async) bind(C, name='starpu_data_idle_prefetch_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node, async
    end subroutine
    subroutine fstarpu_data_prefetch_on_node_prio(dh, node, async, prio) &
        bind(C, name='starpu_data_prefetch_on_node_prio')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node, async, prio
    end subroutine
    subroutine fstarpu_data_idle_prefetch_on_node_prio(dh, node, async, prio) &
        bind(C, name='starpu_data_idle_prefetch_on_node_prio')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node, async, prio
    end subroutine

    type(c_ptr) function fstarpu_arbiter_create() bind(C, name='starpu_arbiter_create')
      import
    end function

    ! Waits until the program may use the registered memory, which it may until fstarpu_data_release.
    subroutine fstarpu_data_acquire(dh, mode) bind(C)
      import
      type(c_ptr), value :: dh, mode
    end subroutine
    type(c_ptr) function fstarpu_data_get_local_ptr(dh) bind(C, name='starpu_data_get_local_ptr')
      import
      type(c_ptr), value :: dh
    end function
    type(c_ptr) function fstarpu_data_handle_to_pointer(dh, node) bind(C, name='starpu_data_handle_to_pointer')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node
    end function
    integer(c_int) function fstarpu_data_is_on_node(dh, node) bind(C, name='starpu_data_is_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: node
    end function
    integer(c_int) function fstarpu_data_test_if_allocated_on_node(dh, mem_node) &
        bind(C, name='starpu_data_test_if_allocated_on_node')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: mem_node
    end function
    subroutine fstarpu_data_advise_as_important(dh, is_important) bind(C, name='starpu_data_advise_as_important')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: is_important
    end subroutine
    subroutine fstarpu_data_set_reduction_methods(dh, redux_cl, init_cl) &
        bind(C, name='starpu_data_set_reduction_methods')
      import
      type(c_ptr), value :: dh, redux_cl, init_cl
    end subroutine
    subroutine fstarpu_data_set_reduction_methods_with_args(dh, redux_cl, redux_args, init_cl, init_args) &
        bind(C, name='starpu_data_set_reduction_methods_with_args')
      import
      type(c_ptr), value :: dh, redux_cl, redux_args, init_cl, init_args
    end subroutine
    subroutine fstarpu_data_assign_arbiter(dh, arbiter) bind(C, name='starpu_data_assign_arbiter')
      import
      type(c_ptr), value :: dh, arbiter
    end subroutine
    subroutine fstarpu_arbiter_destroy(arbiter) bind(C, name='starpu_arbiter_destroy')
      import
      type(c_ptr), value :: arbiter
    end subroutine
  end interface

  ! ---- Inside a kernel, which is a bind(C) subroutine of two type(c_ptr) values: buffers and cl_arg. ----

  interface
    type(c_ptr) function fstarpu_variable_get_ptr(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_vector_get_ptr(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_matrix_get_ptr(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_block_get_ptr(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_tensor_get_ptr(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_vector_get_nx(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_matrix_get_nx(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_matrix_get_ny(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_matrix_get_ld(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_block_get_nx(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_block_get_ny(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_block_get_nz(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_block_get_ldy(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_block_get_ldz(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_nx(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_ny(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_nz(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_nt(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_ldy(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_ldz(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    integer(c_int) function fstarpu_tensor_get_ldt(buffers, i) bind(C)
      import
      type(c_ptr), value :: buffers
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_task_get_current() bind(C, name='starpu_task_get_current')
      import
    end function
    ! Only a build with CUDA has it.
    type(c_ptr) function fstarpu_cuda_get_local_stream() bind(C, name='starpu_cuda_get_local_stream')
      import
    end function

    ! Copies the task's FSTARPU_VALUEs to these addresses, in order.
    subroutine fstarpu_unpack_arg(cl_arg, bufferlist) bind(C)
      import
      type(c_ptr), value :: cl_arg
      type(c_ptr), intent(in), target :: bufferlist(*)
    end subroutine
  end interface

  ! ---- Codelets and their performance models. Names and symbols are copied. ----

  interface
    type(c_ptr) function fstarpu_codelet_allocate() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_perfmodel_allocate() bind(C)
      import
    end function
    subroutine fstarpu_codelet_free(cl) bind(C)
      import
      type(c_ptr), value :: cl
    end subroutine
    subroutine fstarpu_codelet_set_variable_nbuffers(cl) bind(C)
      import
      type(c_ptr), value :: cl
    end subroutine
    subroutine fstarpu_codelet_init(codelet) bind(C, name='starpu_codelet_init')
      import
      type(c_ptr), value :: codelet
    end subroutine
    subroutine fstarpu_codelet_display_stats(codelet) bind(C, name='starpu_codelet_display_stats')
      import
      type(c_ptr), value :: codelet
    end subroutine
    subroutine fstarpu_codelet_add_cpu_func(cl, f_ptr) bind(C)
      import
      type(c_ptr), value :: cl
      type(c_funptr), value :: f_ptr
    end subroutine
    subroutine fstarpu_codelet_add_cuda_func(cl, f_ptr) bind(C)
      import
      type(c_ptr), value :: cl
      type(c_funptr), value :: f_ptr
    end subroutine
    subroutine fstarpu_codelet_add_opencl_func(cl, f_ptr) bind(C)
      import
      type(c_ptr), value :: cl
      type(c_funptr), value :: f_ptr
    end subroutine
    ! These two set the flags of the first kernel of their kind that has none.
    subroutine fstarpu_codelet_add_cuda_flags(cl, flags) bind(C)
      import
      type(c_ptr), value :: cl, flags
    end subroutine
    subroutine fstarpu_codelet_add_opencl_flags(cl, flags) bind(C)
      import
      type(c_ptr), value :: cl, flags
    end subroutine
    subroutine fstarpu_codelet_set_flags(cl, flags) bind(C)
      import
      type(c_ptr), value :: cl, flags
    end subroutine
    subroutine fstarpu_codelet_set_model(cl, cl_perfmodel) bind(C)
      import
      type(c_ptr), value :: cl, cl_perfmodel
    end subroutine
    subroutine fstarpu_codelet_set_energy_model(cl, cl_perfmodel) bind(C)
      import
      type(c_ptr), value :: cl, cl_perfmodel
    end subroutine

    subroutine fstarpu_codelet_add_buffer(cl, mode) bind(C)
      import
      type(c_ptr), value :: cl, mode
    end subroutine
    subroutine fstarpu_codelet_set_nbuffers(cl, nbuffers) bind(C)
      import
      type(c_ptr), value :: cl
      integer(c_int), value :: nbuffers
    end subroutine
    subroutine fstarpu_codelet_set_where(cl, where) bind(C)
      import
      type(c_ptr), value :: cl, where
    end subroutine
    subroutine fstarpu_codelet_set_type(cl, type_constant) bind(C)
      import
      type(c_ptr), value :: cl, type_constant
    end subroutine
    ! -1 sets no limit.
    subroutine fstarpu_codelet_set_max_parallelism(cl, max_parallelism) bind(C)
      import
      type(c_ptr), value :: cl
      integer(c_int), value :: max_parallelism
    end subroutine
    subroutine fstarpu_codelet_set_name(cl, cl_name) bind(C)
      import
      type(c_ptr), value :: cl
      character(kind=c_char), intent(in) :: cl_name(*)
    end subroutine
    subroutine fstarpu_codelet_set_color(cl, cl_color) bind(C)
      import
      type(c_ptr), value :: cl
      integer(c_int), value :: cl_color
    end subroutine
    subroutine fstarpu_perfmodel_set_type(model, type) bind(C)
      import
      type(c_ptr), value :: model, type
    end subroutine
    subroutine fstarpu_perfmodel_set_symbol(model, model_symbol) bind(C)
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: model_symbol(*)
    end subroutine
    subroutine fstarpu_perfmodel_free(model) bind(C)
      import
      type(c_ptr), value :: model
    end subroutine
  end interface

  ! ---- Inserting tasks, and waiting for them. ----

  interface
    ! The list is a codelet, then modes and keywords with what follows each, and then c_null_ptr.
    subroutine fstarpu_task_insert(arglist) bind(C)
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end subroutine
    subroutine fstarpu_insert_task(arglist) bind(C, name='fstarpu_task_insert')
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end subroutine
    subroutine fstarpu_task_wait_for_all() bind(C, name='starpu_task_wait_for_all')
    end subroutine
    subroutine fstarpu_do_schedule() bind(C, name='starpu_do_schedule')
    end subroutine
    integer(c_int) function fstarpu_task_wait_for_no_ready() bind(C, name='starpu_task_wait_for_no_ready')
      import
    end function
    integer(c_int) function fstarpu_task_nsubmitted() bind(C, name='starpu_task_nsubmitted')
      import
    end function
    integer(c_int) function fstarpu_task_nready() bind(C, name='starpu_task_nready')
      import
    end function

    ! The arrays for FSTARPU_DATA_ARRAY and FSTARPU_DATA_MODE_ARRAY. A descr is a handle with its mode.
    type(c_ptr) function fstarpu_data_handle_array_alloc(nb) bind(C)
      import
      integer(c_int), value :: nb
    end function
    type(c_ptr) function fstarpu_data_descr_array_alloc(nb) bind(C)
      import
      integer(c_int), value :: nb
    end function
    type(c_ptr) function fstarpu_data_descr_alloc() bind(C)
      import
    end function

    subroutine fstarpu_task_wait_for_n_submitted(n) bind(C, name='starpu_task_wait_for_n_submitted')
      import
      integer(c_int), value :: n
    end subroutine
    subroutine fstarpu_data_handle_array_set(handles, i, handle) bind(C)
      import
      type(c_ptr), value :: handles, handle
      integer(c_int), value :: i
    end subroutine
    subroutine fstarpu_data_descr_array_set(descrs, i, handle, mode) bind(C)
      import
      type(c_ptr), value :: descrs, handle, mode
      integer(c_int), value :: i
    end subroutine
    subroutine fstarpu_data_descr_set(descr, handle, mode) bind(C)
      import
      type(c_ptr), value :: descr, handle, mode
    end subroutine
    subroutine fstarpu_data_handle_array_free(handles) bind(C)
      import
      type(c_ptr), value :: handles
    end subroutine
    subroutine fstarpu_data_descr_array_free(descrs) bind(C)
      import
      type(c_ptr), value :: descrs
    end subroutine
    ! The stray letter is StarPU's.
    subroutine fstarpu_data_descrg_free(descr) bind(C, name='fstarpu_data_descr_free')
      import
      type(c_ptr), value :: descr
    end subroutine
  end interface

  ! ---- Tasks as objects. ----

  interface
    type(c_ptr) function fstarpu_task_create() bind(C, name='starpu_task_create')
      import
    end function
    subroutine fstarpu_task_init(task) bind(C, name='starpu_task_init')
      import
      type(c_ptr), value :: task
    end subroutine
    subroutine fstarpu_task_clean(task) bind(C, name='starpu_task_clean')
      import
      type(c_ptr), value :: task
    end subroutine
    subroutine fstarpu_task_destroy(task) bind(C, name='starpu_task_destroy')
      import
      type(c_ptr), value :: task
    end subroutine
    subroutine fstarpu_task_set_destroy(task) bind(C, name='starpu_task_set_destroy')
      import
      type(c_ptr), value :: task
    end subroutine
    subroutine fstarpu_task_end_dep_release(task) bind(C, name='starpu_task_end_dep_release')
      import
      type(c_ptr), value :: task
    end subroutine
    integer(c_int) function fstarpu_task_submit(task) bind(C, name='starpu_task_submit')
      import
      type(c_ptr), value :: task
    end function
    integer(c_int) function fstarpu_task_wait(task) bind(C, name='starpu_task_wait')
      import
      type(c_ptr), value :: task
    end function
    integer(c_int) function fstarpu_task_finished(task) bind(C, name='starpu_task_finished')
      import
      type(c_ptr), value :: task
    end function
    integer(c_int) function fstarpu_task_get_implementation(task) bind(C, name='starpu_task_get_implementation')
      import
      type(c_ptr), value :: task
    end function

    type(c_ptr) function fstarpu_task_create_sync(handle, mode) bind(C)
      import
      type(c_ptr), value :: handle, mode
    end function
    type(c_ptr) function fstarpu_task_dup(task) bind(C, name='starpu_task_dup')
      import
      type(c_ptr), value :: task
    end function
    subroutine fstarpu_task_set_implementation(task, impl) bind(C, name='starpu_task_set_implementation')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: impl
    end subroutine
    ! ndeps is 1.
    subroutine fstarpu_task_declare_deps(task, ndeps, root_task) bind(C)
      import
      type(c_ptr), value :: task, root_task
      integer(c_int), value :: ndeps
    end subroutine
    subroutine fstarpu_task_declare_deps_array(task, ndeps, task_array) bind(C, name='starpu_task_declare_deps_array')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: ndeps
      type(c_ptr), intent(in), target :: task_array(*)
    end subroutine
    subroutine fstarpu_task_end_dep_add(task, nb_deps) bind(C, name='starpu_task_end_dep_add')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: nb_deps
    end subroutine
    ! These two have StarPU's spelling.
    subroutine fstarpu_parallel_task_barrier_init_init(task, id) bind(C, name='starpu_parallel_task_barrier_init')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: id
    end subroutine
    subroutine fstarpu_parallel_task_barrier_init_n_init_n(task, sz) bind(C, name='starpu_parallel_task_barrier_init_n')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sz
    end subroutine
    integer(c_int) function fstarpu_task_wait_array(task_array, ntasks) bind(C, name='starpu_task_wait_array')
      import
      type(c_ptr), intent(in), target :: task_array(*)
      integer(c_int), value :: ntasks
    end function
  end interface

  ! ---- Tags. ----

  interface
    subroutine fstarpu_tag_notify_from_apps(id) bind(C, name='starpu_tag_notify_from_apps')
      import
      integer(c_long_long), value :: id
    end subroutine
    subroutine fstarpu_tag_restart(id) bind(C, name='starpu_tag_restart')
      import
      integer(c_long_long), value :: id
    end subroutine
    subroutine fstarpu_tag_remove(id) bind(C, name='starpu_tag_remove')
      import
      integer(c_long_long), value :: id
    end subroutine

    integer(c_int) function fstarpu_tag_wait(id) bind(C, name='starpu_tag_wait')
      import
      integer(c_long_long), value :: id
    end function
    integer(c_int) function fstarpu_tag_wait_array(ntags, tag_array) bind(C, name='starpu_tag_wait_array')
      import
      integer(c_int), value :: ntags
      integer(c_long_long), intent(in) :: tag_array(*)
    end function
    type(c_ptr) function fstarpu_tag_get_task(id) bind(C, name='starpu_tag_get_task')
      import
      integer(c_long_long), value :: id
    end function
  end interface

  ! In StarPU the first tag of these two is an integer(c_int). Here it may have either kind.
  private :: declare_short_tag, sync_short_tag_task
  interface fstarpu_tag_declare_deps_array
    subroutine sidus_declare_tag(id, ndeps, tag_array) bind(C, name='starpu_tag_declare_deps_array')
      import
      integer(c_long_long), value :: id
      integer(c_int), value :: ndeps
      integer(c_long_long), intent(in) :: tag_array(*)
    end subroutine
    module procedure declare_short_tag
  end interface
  interface fstarpu_create_sync_task
    subroutine sidus_sync_tag_task(sync_tag, ndeps, tag_array, callback, callback_arg) &
        bind(C, name='starpu_create_sync_task')
      import
      integer(c_long_long), value :: sync_tag
      integer(c_int), value :: ndeps
      integer(c_long_long), intent(in) :: tag_array(*)
      type(c_funptr), value :: callback
      type(c_ptr), value :: callback_arg
    end subroutine
    module procedure sync_short_tag_task
  end interface

  ! ---- Filters, which say how to cut a handle. ----

  interface
    ! An empty filter, and then those that have their function already.
    type(c_ptr) function fstarpu_data_filter_allocate() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_vector_filter_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_vector_filter_block_shadow() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_vector_filter_list() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_vector_filter_divide_in_2() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_matrix_filter_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_matrix_filter_block_shadow() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_matrix_filter_vertical_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_matrix_filter_vertical_block_shadow() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_block_filter_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_block_filter_block_shadow() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_block_filter_vertical_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_block_filter_vertical_block_shadow() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_csr_filter_vertical_block() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_df_alloc_bcsr_filter_canonical_block() bind(C)
      import
    end function
    subroutine fstarpu_data_filter_set_filter_func(filter, f_ptr) bind(C)
      import
      type(c_ptr), value :: filter
      type(c_funptr), value :: f_ptr
    end subroutine
    subroutine fstarpu_data_filter_set_get_nchildren_func(filter, f_ptr) bind(C)
      import
      type(c_ptr), value :: filter
      type(c_funptr), value :: f_ptr
    end subroutine
    subroutine fstarpu_data_filter_set_get_child_ops_func(filter, f_ptr) bind(C)
      import
      type(c_ptr), value :: filter
      type(c_funptr), value :: f_ptr
    end subroutine

    ! Pass one of the rest to fstarpu_data_filter_set_filter_func with c_funloc. id and nparts hold integers.
    subroutine fstarpu_vector_filter_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_vector_filter_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_vector_filter_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_vector_filter_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_vector_filter_list(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_vector_filter_list')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_vector_filter_list_long(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_vector_filter_list_long')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_vector_divide_in_2(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_vector_filter_divide_in_2')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_matrix_filter_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_matrix_filter_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_matrix_filter_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_matrix_filter_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_matrix_filter_vertical_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_matrix_filter_vertical_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_matrix_filter_vertical_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_matrix_filter_vertical_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_vertical_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_vertical_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_vertical_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_vertical_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_depth_block(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_depth_block')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine
    subroutine fstarpu_block_filter_depth_block_shadow(father_interface, child_interface, filter, id, nparts) &
        bind(C, name='starpu_block_filter_depth_block_shadow')
      import
      type(c_ptr), value :: father_interface, child_interface, filter, id, nparts
    end subroutine

    subroutine fstarpu_data_filter_set_nchildren(filter, nchildren) bind(C)
      import
      type(c_ptr), value :: filter
      integer(c_int), value :: nchildren
    end subroutine
    subroutine fstarpu_data_filter_set_filter_arg(filter, filter_arg) bind(C)
      import
      type(c_ptr), value :: filter
      integer(c_int), value :: filter_arg
    end subroutine
    subroutine fstarpu_data_filter_set_filter_arg_ptr(filter, filter_arg_ptr) bind(C)
      import
      type(c_ptr), value :: filter, filter_arg_ptr
    end subroutine
    subroutine fstarpu_data_filter_free(filter) bind(C)
      import
      type(c_ptr), value :: filter
    end subroutine
  end interface

  ! ---- Partitions. ----

  ! The parent of these cannot be used until it is unpartitioned.
  interface
    subroutine fstarpu_data_partition(dh, filter) bind(C, name='starpu_data_partition')
      import
      type(c_ptr), value :: dh, filter
    end subroutine
    subroutine fstarpu_data_map_filters(root_dh, nfilters, filters) bind(C, name='starpu_data_map_filters_parray')
      import
      type(c_ptr), value :: root_dh
      integer(c_int), value :: nfilters
      type(c_ptr), intent(in), target :: filters(*)
    end subroutine
    integer(c_int) function fstarpu_data_get_nb_children(dh) bind(C, name='starpu_data_get_nb_children')
      import
      type(c_ptr), value :: dh
    end function
    type(c_ptr) function fstarpu_data_get_child(dh, i) bind(C, name='starpu_data_get_child')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: i
    end function
    type(c_ptr) function fstarpu_data_get_sub_data(root_dh, depth, indices) bind(C)
      import
      type(c_ptr), value :: root_dh
      integer(c_int), value :: depth
      integer(c_int), intent(in) :: indices(*)
    end function
    subroutine fstarpu_data_unpartition(root_dh, gathering_node) bind(C, name='starpu_data_unpartition')
      import
      type(c_ptr), value :: root_dh
      integer(c_int), value :: gathering_node
    end subroutine
  end interface

  ! The parent and the children of a plan may be used in turn.
  interface
    ! Fills in the children.
    subroutine fstarpu_data_partition_plan(dh, filter, children) bind(C, name='starpu_data_partition_plan')
      import
      type(c_ptr), value :: dh, filter
      type(c_ptr), target :: children(*)
    end subroutine

    subroutine fstarpu_data_partition_submit(dh, nparts, children) bind(C, name='starpu_data_partition_submit')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts
      type(c_ptr), target :: children(*)
    end subroutine
    subroutine fstarpu_data_partition_readonly_submit(dh, nparts, children) &
        bind(C, name='starpu_data_partition_readonly_submit')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts
      type(c_ptr), target :: children(*)
    end subroutine
    subroutine fstarpu_data_partition_readwrite_upgrade_submit(dh, nparts, children) &
        bind(C, name='starpu_data_partition_readwrite_upgrade_submit')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts
      type(c_ptr), target :: children(*)
    end subroutine
    subroutine fstarpu_data_partition_clean(dh, nparts, children) bind(C, name='starpu_data_partition_clean')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts
      type(c_ptr), target :: children(*)
    end subroutine
    subroutine fstarpu_data_unpartition_submit(dh, nparts, children, gathering_node) &
        bind(C, name='starpu_data_unpartition_submit')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts, gathering_node
      type(c_ptr), target :: children(*)
    end subroutine
    subroutine fstarpu_data_unpartition_readonly_submit(dh, nparts, children, gathering_node) &
        bind(C, name='starpu_data_unpartition_readonly_submit')
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: nparts, gathering_node
      type(c_ptr), target :: children(*)
    end subroutine
  end interface

  ! ---- Workers. ----

  interface
    integer(c_int) function fstarpu_worker_get_count() bind(C, name='starpu_worker_get_count')
      import
    end function
    integer(c_int) function fstarpu_cpu_worker_get_count() bind(C, name='starpu_cpu_worker_get_count')
      import
    end function
    integer(c_int) function fstarpu_cuda_worker_get_count() bind(C, name='starpu_cuda_worker_get_count')
      import
    end function
    integer(c_int) function fstarpu_opencl_worker_get_count() bind(C, name='starpu_opencl_worker_get_count')
      import
    end function
    integer(c_int) function fstarpu_combined_worker_get_count() bind(C, name='starpu_combined_worker_get_count')
      import
    end function

    ! The caller's worker, which is -1 outside one, and its team.
    integer(c_int) function fstarpu_worker_get_id() bind(C, name='starpu_worker_get_id')
      import
    end function
    integer(c_int) function fstarpu_combined_worker_get_id() bind(C, name='starpu_combined_worker_get_id')
      import
    end function
    integer(c_int) function fstarpu_combined_worker_get_size() bind(C, name='starpu_combined_worker_get_size')
      import
    end function
    integer(c_int) function fstarpu_combined_worker_get_rank() bind(C, name='starpu_combined_worker_get_rank')
      import
    end function

    integer(c_int) function fstarpu_worker_get_devid(id) bind(C, name='starpu_worker_get_devid')
      import
      integer(c_int), value :: id
    end function
    integer(c_int) function fstarpu_worker_get_bindid(id) bind(C, name='starpu_worker_get_bindid')
      import
      integer(c_int), value :: id
    end function
    integer(c_int) function fstarpu_worker_get_memory_node(id) bind(C, name='starpu_worker_get_memory_node')
      import
      integer(c_int), value :: id
    end function
    integer(c_int) function fstarpu_worker_is_combined_worker(id) bind(C, name='starpu_worker_is_combined_worker')
      import
      integer(c_int), value :: id
    end function
    integer(c_int) function fstarpu_worker_is_blocked(id) bind(C, name='starpu_worker_is_blocked_in_parallel')
      import
      integer(c_int), value :: id
    end function
    integer(c_int) function fstarpu_worker_is_slave_somewhere(id) bind(C, name='starpu_worker_is_slave_somewhere')
      import
      integer(c_int), value :: id
    end function

    ! A constant such as FSTARPU_CPU_WORKER. That one is null, so compare them through p_to_ip.
    type(c_ptr) function fstarpu_worker_get_type(id) bind(C)
      import
      integer(c_int), value :: id
    end function
    subroutine fstarpu_worker_get_name(id, dst, maxlen) bind(C, name='starpu_worker_get_name')
      import
      integer(c_int), value :: id
      character(kind=c_char), intent(out) :: dst(*)
      integer(c_size_t), value :: maxlen
    end subroutine
    subroutine fstarpu_worker_get_type_as_string(typeid, dst, maxlen) bind(C)
      import
      type(c_ptr), value :: typeid
      character(kind=c_char), intent(out) :: dst(*)
      integer(c_size_t), value :: maxlen
    end subroutine
    integer(c_int) function fstarpu_worker_get_count_by_type(typeid) bind(C)
      import
      type(c_ptr), value :: typeid
    end function
    integer(c_int) function fstarpu_worker_get_ids_by_type(typeid, workerids, maxsize) bind(C)
      import
      type(c_ptr), value :: typeid
      integer(c_int), intent(out) :: workerids(*)
      integer(c_int), value :: maxsize
    end function
    integer(c_int) function fstarpu_worker_get_by_type(typeid, num) bind(C)
      import
      type(c_ptr), value :: typeid
      integer(c_int), value :: num
    end function
    integer(c_int) function fstarpu_worker_get_by_devid(typeid, devid) bind(C)
      import
      type(c_ptr), value :: typeid
      integer(c_int), value :: devid
    end function
  end interface

  ! ---- Scheduling contexts, which are sets of workers with a policy. ----

  ! Their lives.
  interface
    ! The list has FSTARPU_SCHED_CTX_ keywords, and ends with c_null_ptr.
    integer(c_int) function fstarpu_sched_ctx_create(workers_array, nworkers, ctx_name, arglist) bind(C)
      import
      integer(c_int), intent(in) :: workers_array(*)
      integer(c_int), value :: nworkers
      character(kind=c_char), intent(in) :: ctx_name(*)
      type(c_ptr), intent(in), target :: arglist(*)
    end function
    subroutine fstarpu_sched_ctx_set_inheritor(ctx, inheritor) bind(C, name='starpu_sched_ctx_set_inheritor')
      import
      integer(c_int), value :: ctx, inheritor
    end subroutine
    subroutine fstarpu_sched_ctx_register_close_callback(sched_ctx_id, close_callback, args) &
        bind(C, name='starpu_sched_ctx_register_close_callback')
      import
      integer(c_int), value :: sched_ctx_id
      type(c_funptr), value :: close_callback
      type(c_ptr), value :: args
    end subroutine
    integer(c_int) function fstarpu_sched_ctx_get_inheritor(ctx) bind(C, name='starpu_sched_ctx_get_inheritor')
      import
      integer(c_int), value :: ctx
    end function
    integer(c_int) function fstarpu_sched_ctx_get_hierarchy_level(ctx) &
        bind(C, name='starpu_sched_ctx_get_hierarchy_level')
      import
      integer(c_int), value :: ctx
    end function
    type(c_ptr) function fstarpu_sched_ctx_get_user_data(sched_ctx_id) bind(C, name='starpu_sched_ctx_get_user_data')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    subroutine fstarpu_sched_ctx_finished_submit(sched_ctx_id) bind(C, name='starpu_sched_ctx_finished_submit')
      import
      integer(c_int), value :: sched_ctx_id
    end subroutine
    subroutine fstarpu_sched_ctx_delete(ctx) bind(C, name='starpu_sched_ctx_delete')
      import
      integer(c_int), value :: ctx
    end subroutine
  end interface

  ! Their tasks.
  interface
    ! It takes c_loc of the context's number.
    subroutine fstarpu_sched_ctx_set_context(ctx_ptr) bind(C, name='starpu_sched_ctx_set_context')
      import
      type(c_ptr), value :: ctx_ptr
    end subroutine
    integer(c_int) function fstarpu_task_submit_to_ctx(task, sched_ctx_id) bind(C, name='starpu_task_submit_to_ctx')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sched_ctx_id
    end function
    subroutine fstarpu_task_wait_for_n_submitted_in_ctx(ctx, n) bind(C, name='starpu_task_wait_for_n_submitted_in_ctx')
      import
      integer(c_int), value :: ctx, n
    end subroutine
    integer(c_int) function fstarpu_sched_ctx_get_context() bind(C, name='starpu_sched_ctx_get_context')
      import
    end function
    integer(c_int) function fstarpu_sched_ctx_get_ctx_for_task(task) bind(C, name='starpu_sched_ctx_get_ctx_for_task')
      import
      type(c_ptr), value :: task
    end function
    subroutine fstarpu_task_wait_for_all_in_ctx(ctx) bind(C, name='starpu_task_wait_for_all_in_ctx')
      import
      integer(c_int), value :: ctx
    end subroutine
  end interface

  ! Their workers.
  interface
    subroutine fstarpu_sched_ctx_add_workers(workerids, nworkers, ctx) bind(C, name='starpu_sched_ctx_add_workers')
      import
      integer(c_int), intent(in) :: workerids(*)
      integer(c_int), value :: nworkers, ctx
    end subroutine
    subroutine fstarpu_sched_ctx_remove_workers(workerids, nworkers, ctx) &
        bind(C, name='starpu_sched_ctx_remove_workers')
      import
      integer(c_int), intent(in) :: workerids(*)
      integer(c_int), value :: nworkers, ctx
    end subroutine
    subroutine fstarpu_sched_ctx_display_workers(ctx) bind(C)
      import
      integer(c_int), value :: ctx
    end subroutine
    integer(c_int) function fstarpu_sched_ctx_get_nworkers(sched_ctx_id) bind(C, name='starpu_sched_ctx_get_nworkers')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_worker_get_id(sched_ctx_id) bind(C, name='starpu_sched_ctx_worker_get_id')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_get_worker_rank(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_get_worker_rank')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_contains_worker(workerid, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_contains_worker')
      import
      integer(c_int), value :: workerid, sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_worker_is_master_for_child_ctx(workerid, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_worker_is_master_for_child_ctx')
      import
      integer(c_int), value :: workerid, sched_ctx_id
    end function
    ! arch is the number in a constant such as FSTARPU_CPU_WORKER.
    integer(c_int) function fstarpu_sched_ctx_contains_type_of_worker(arch, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_contains_type_of_worker')
      import
      integer(c_int), value :: arch, sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_get_nshared_workers(sched_ctx_id, sched_ctx_id2) &
        bind(C, name='starpu_sched_ctx_get_nshared_workers')
      import
      integer(c_int), value :: sched_ctx_id, sched_ctx_id2
    end function
    integer(c_int) function fstarpu_sched_ctx_overlapping_ctxs_on_worker(workerid) &
        bind(C, name='starpu_sched_ctx_overlapping_ctxs_on_worker')
      import
      integer(c_int), value :: workerid
    end function
    integer(c_int) function fstarpu_sched_ctx_master_get_context(masterid) &
        bind(C, name='starpu_sched_ctx_master_get_context')
      import
      integer(c_int), value :: masterid
    end function
    type(c_ptr) function fstarpu_sched_ctx_exec_parallel_code(func, param, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_exec_parallel_code')
      import
      type(c_funptr), value :: func
      type(c_ptr), value :: param
      integer(c_int), value :: sched_ctx_id
    end function
    subroutine fstarpu_sched_ctx_bind_current_thread_to_cpuid(cpuid) &
        bind(C, name='starpu_sched_ctx_bind_current_thread_to_cpuid')
      import
      integer(c_int), value :: cpuid
    end subroutine
  end interface

  ! Their priorities. Those that name no context mean the current one.
  interface
    integer(c_int) function fstarpu_sched_get_min_priority() bind(C, name='starpu_sched_get_min_priority')
      import
    end function
    integer(c_int) function fstarpu_sched_get_max_priority() bind(C, name='starpu_sched_get_max_priority')
      import
    end function
    integer(c_int) function fstarpu_sched_ctx_get_min_priority(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_get_min_priority')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_get_max_priority(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_get_max_priority')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_min_priority_is_set(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_min_priority_is_set')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_ctx_max_priority_is_set(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_max_priority_is_set')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    integer(c_int) function fstarpu_sched_set_min_priority(min_prio) bind(C, name='starpu_sched_set_min_priority')
      import
      integer(c_int), value :: min_prio
    end function
    integer(c_int) function fstarpu_sched_set_max_priority(max_prio) bind(C, name='starpu_sched_set_max_priority')
      import
      integer(c_int), value :: max_prio
    end function
    integer(c_int) function fstarpu_sched_ctx_set_min_priority(sched_ctx_id, min_prio) &
        bind(C, name='starpu_sched_ctx_set_min_priority')
      import
      integer(c_int), value :: sched_ctx_id, min_prio
    end function
    integer(c_int) function fstarpu_sched_ctx_set_max_priority(sched_ctx_id, max_prio) &
        bind(C, name='starpu_sched_ctx_set_max_priority')
      import
      integer(c_int), value :: sched_ctx_id, max_prio
    end function
    integer(c_int) function fstarpu_sched_ctx_get_priority(worker, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_get_priority')
      import
      integer(c_int), value :: worker, sched_ctx_id
    end function
  end interface

  ! For a scheduling policy.
  interface
    subroutine fstarpu_sched_ctx_set_policy_data(sched_ctx_id, policy_data) &
        bind(C, name='starpu_sched_ctx_set_policy_data')
      import
      integer(c_int), value :: sched_ctx_id
      type(c_ptr), value :: policy_data
    end subroutine
    subroutine fstarpu_sched_ctx_move_task_to_ctx(task, sched_ctx, manage_mutex) &
        bind(C, name='starpu_sched_ctx_move_task_to_ctx_locked')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sched_ctx, manage_mutex
    end subroutine
    subroutine fstarpu_sched_ctx_revert_task_counters(sched_ctx_id, flops) &
        bind(C, name='starpu_sched_ctx_revert_task_counters_ctx_locked')
      import
      integer(c_int), value :: sched_ctx_id
      real(c_double), value :: flops
    end subroutine
    type(c_ptr) function fstarpu_sched_ctx_get_policy_data(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_get_policy_data')
      import
      integer(c_int), value :: sched_ctx_id
    end function
    subroutine fstarpu_sched_ctx_delete_worker_collection(sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_delete_worker_collection')
      import
      integer(c_int), value :: sched_ctx_id
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_increment(sched_ctx_id, workerid) &
        bind(C, name='starpu_sched_ctx_list_task_counters_increment')
      import
      integer(c_int), value :: sched_ctx_id, workerid
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_decrement(sched_ctx_id, workerid) &
        bind(C, name='starpu_sched_ctx_list_task_counters_decrement')
      import
      integer(c_int), value :: sched_ctx_id, workerid
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_reset(sched_ctx_id, workerid) &
        bind(C, name='starpu_sched_ctx_list_task_counters_reset')
      import
      integer(c_int), value :: sched_ctx_id, workerid
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_increment_all(task, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_list_task_counters_increment_all_ctx_locked')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sched_ctx_id
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_decrement_all(task, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_list_task_counters_decrement_all_ctx_locked')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sched_ctx_id
    end subroutine
    subroutine fstarpu_sched_ctx_list_task_counters_reset_all(task, sched_ctx_id) &
        bind(C, name='starpu_sched_ctx_list_task_counters_reset_all')
      import
      type(c_ptr), value :: task
      integer(c_int), value :: sched_ctx_id
    end subroutine
  end interface

  ! ---- Memory. ----

  interface
    integer(c_int) function fstarpu_free_noflag(ptr, len) bind(C, name='starpu_free_noflag')
      import
      type(c_ptr), value :: ptr
      integer(c_long), value :: len
    end function
    integer(c_int) function fstarpu_memory_pin(ptr, len) bind(C, name='starpu_memory_pin')
      import
      type(c_ptr), value :: ptr
      integer(c_long), value :: len
    end function
    integer(c_int) function fstarpu_memory_unpin(ptr, len) bind(C, name='starpu_memory_unpin')
      import
      type(c_ptr), value :: ptr
      integer(c_long), value :: len
    end function
    integer(c_int) function fstarpu_memory_nodes_get_count() bind(C, name='starpu_memory_nodes_get_count')
      import
    end function
    integer(c_int) function fstarpu_asynchronous_copy_disabled() bind(C, name='starpu_asynchronous_copy_disabled')
      import
    end function
    integer(c_int) function fstarpu_asynchronous_cuda_copy_disabled() &
        bind(C, name='starpu_asynchronous_cuda_copy_disabled')
      import
    end function
    integer(c_int) function fstarpu_asynchronous_opencl_copy_disabled() &
        bind(C, name='starpu_asynchronous_opencl_copy_disabled')
      import
    end function

    integer(c_int) function fstarpu_malloc(ptr, len) bind(C, name='starpu_malloc')
      import
      type(c_ptr), intent(out) :: ptr
      integer(c_long), value :: len
    end function
    integer(c_intptr_t) function fstarpu_malloc_on_node(node, sz) bind(C, name='starpu_malloc_on_node')
      import
      integer(c_int), value :: node
      integer(c_size_t), value :: sz
    end function
    subroutine fstarpu_free_on_node(node, addr, sz) bind(C, name='starpu_free_on_node')
      import
      integer(c_int), value :: node
      integer(c_intptr_t), value :: addr
      integer(c_size_t), value :: sz
    end subroutine
    subroutine fstarpu_memchunk_tidy(mem_node) bind(C, name='starpu_memchunk_tidy')
      import
      integer(c_int), value :: mem_node
    end subroutine
  end interface

  ! ---- Clocks, reports and libraries. ----

  interface
    subroutine fstarpu_sleep(nb_sec) bind(C, name='starpu_sleep')
      import
      real(c_float), value :: nb_sec
    end subroutine
    ! In microseconds, despite the argument's name.
    subroutine fstarpu_usleep(nb_sec) bind(C, name='starpu_usleep')
      import
      real(c_float), value :: nb_sec
    end subroutine
    subroutine fstarpu_topology_print() bind(C)
    end subroutine
    subroutine fstarpu_display_stats() bind(C, name='starpu_display_stats')
    end subroutine
    subroutine fstarpu_display_memory_stats() bind(C, name='starpu_data_display_memory_stats')
    end subroutine
    subroutine fstarpu_cublas_init() bind(C, name='starpu_cublas_init')
    end subroutine
    subroutine fstarpu_cublas_shutdown() bind(C, name='starpu_cublas_shutdown')
    end subroutine

    ! In microseconds.
    real(c_double) function fstarpu_timing_now() bind(C, name='starpu_timing_now')
      import
    end function
    subroutine fstarpu_get_version(major, minor, release) bind(C, name='starpu_get_version')
      import
      integer(c_int), intent(out) :: major, minor, release
    end subroutine

    ! These four behave as in a StarPU that was built without FxT.
    subroutine fstarpu_fxt_start_profiling() bind(C, name='starpu_fxt_start_profiling')
    end subroutine
    subroutine fstarpu_fxt_stop_profiling() bind(C, name='starpu_fxt_stop_profiling')
    end subroutine
    subroutine fstarpu_fxt_autostart_profiling(autostart) bind(C, name='starpu_fxt_autostart_profiling')
      import
      integer(c_int), value :: autostart
    end subroutine
    subroutine fstarpu_trace_user_event(code) bind(C, name='starpu_fxt_trace_user_event')
      import
      integer(c_long), value :: code
    end subroutine
  end interface

  private :: load_constants, load_sizes, constant, bytes_in

contains

  ! Gives 0, or -19 (ENODEV) if there is no worker. conf may be c_null_ptr.
  integer(c_int) function fstarpu_init(conf)
    type(c_ptr), value :: conf
    logical, save :: has_constants = .false.
    interface
      integer(c_int) function start_runtime(conf) bind(C, name='starpu_init')
        import
        type(c_ptr), value :: conf
      end function
    end interface

    ! Calls nest, and kernels may be reading the constants during a later one.
    if (.not. has_constants) then
      call load_constants()
      call load_sizes()
      has_constants = .true.
    end if
    fstarpu_init = start_runtime(conf)
  end function

  ! ---- Numbers that are held in a pointer, as constants and sizes are. ----

  pure type(c_ptr) function ip_to_p(i)
    integer(c_intptr_t), value :: i
    ip_to_p = transfer(i, c_null_ptr)
  end function

  pure integer(c_intptr_t) function p_to_ip(p)
    type(c_ptr), value :: p
    p_to_ip = transfer(p, 0_c_intptr_t)
  end function

  pure type(c_ptr) function sz_to_p(sz)
    integer(c_size_t), value :: sz
    sz_to_p = ip_to_p(int(sz, c_intptr_t))
  end function

  pure type(c_ptr) function fstarpu_csizet_to_cptr(i)
    integer(c_size_t), intent(in) :: i
    fstarpu_csizet_to_cptr = ip_to_p(int(i, c_intptr_t))
  end function

  pure type(c_ptr) function fstarpu_int_to_cptr(i)
    integer(c_int), intent(in) :: i
    fstarpu_int_to_cptr = ip_to_p(int(i, c_intptr_t))
  end function

  pure type(c_ptr) function fstarpu_long_to_cptr(i)
    integer(c_long), intent(in) :: i
    fstarpu_long_to_cptr = ip_to_p(int(i, c_intptr_t))
  end function

  pure type(c_ptr) function or_cptrs(op1, op2)
    type(c_ptr), intent(in) :: op1, op2
    or_cptrs = ip_to_p(ior(p_to_ip(op1), p_to_ip(op2)))
  end function

  ! ---- The module's own. ----

  subroutine declare_short_tag(id, ndeps, tag_array)
    integer(c_int), value :: id, ndeps
    integer(c_long_long), intent(in) :: tag_array(*)
    call sidus_declare_tag(int(id, c_long_long), ndeps, tag_array)
  end subroutine

  subroutine sync_short_tag_task(sync_tag, ndeps, tag_array, callback, callback_arg)
    integer(c_int), value :: sync_tag, ndeps
    integer(c_long_long), intent(in) :: tag_array(*)
    type(c_funptr), value :: callback
    type(c_ptr), value :: callback_arg
    call sidus_sync_tag_task(int(sync_tag, c_long_long), ndeps, tag_array, callback, callback_arg)
  end subroutine

  type(c_ptr) function constant(name)
    character(len=*), intent(in) :: name
    interface
      type(c_ptr) function named_constant(name, length) bind(C, name='fstarpu_named_constant')
        import
        character(kind=c_char), intent(in) :: name(*)
        integer(c_size_t), value :: length
      end function
    end interface
    constant = named_constant(name, len(name, c_size_t))
  end function

  type(c_ptr) function bytes_in(bits)
    integer, intent(in) :: bits
    bytes_in = ip_to_p(int(bits / 8, c_intptr_t))
  end function

  ! The values come from the library, since gfortran silently drops the initialiser of a type(c_ptr).
  subroutine load_constants()
    FSTARPU_R = constant('R')
    FSTARPU_W = constant('W')
    FSTARPU_RW = constant('RW')
    FSTARPU_SCRATCH = constant('SCRATCH')
    FSTARPU_REDUX = constant('REDUX')
    FSTARPU_MPI_REDUX = constant('MPI_REDUX')
    FSTARPU_COMMUTE = constant('COMMUTE')
    FSTARPU_SSEND = constant('SSEND')
    FSTARPU_LOCALITY = constant('LOCALITY')

    FSTARPU_VALUE = constant('VALUE')
    FSTARPU_CL_ARGS = constant('CL_ARGS')
    FSTARPU_CL_ARGS_NFREE = constant('CL_ARGS_NFREE')
    FSTARPU_DATA_ARRAY = constant('DATA_ARRAY')
    FSTARPU_DATA_MODE_ARRAY = constant('DATA_MODE_ARRAY')
    FSTARPU_TASK_DEPS_ARRAY = constant('TASK_DEPS_ARRAY')
    FSTARPU_NAME = constant('NAME')
    FSTARPU_EXECUTE_ON_DATA = constant('EXECUTE_ON_DATA')
    FSTARPU_EXECUTE_WHERE = constant('EXECUTE_WHERE')
    FSTARPU_HANDLES_SEQUENTIAL_CONSISTENCY = constant('HANDLES_SEQUENTIAL_CONSISTENCY')
    FSTARPU_TASK_SCHED_DATA = constant('TASK_SCHED_DATA')

    FSTARPU_CALLBACK = constant('CALLBACK')
    FSTARPU_CALLBACK_ARG = constant('CALLBACK_ARG')
    FSTARPU_CALLBACK_ARG_NFREE = constant('CALLBACK_ARG_NFREE')
    FSTARPU_CALLBACK_WITH_ARG = constant('CALLBACK_WITH_ARG')
    FSTARPU_CALLBACK_WITH_ARG_NFREE = constant('CALLBACK_WITH_ARG_NFREE')
    FSTARPU_PROLOGUE_CALLBACK = constant('PROLOGUE_CALLBACK')
    FSTARPU_PROLOGUE_CALLBACK_ARG = constant('PROLOGUE_CALLBACK_ARG')
    FSTARPU_PROLOGUE_CALLBACK_ARG_NFREE = constant('PROLOGUE_CALLBACK_ARG_NFREE')
    FSTARPU_PROLOGUE_CALLBACK_POP = constant('PROLOGUE_CALLBACK_POP')
    FSTARPU_PROLOGUE_CALLBACK_POP_ARG = constant('PROLOGUE_CALLBACK_POP_ARG')
    FSTARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE = constant('PROLOGUE_CALLBACK_POP_ARG_NFREE')

    FSTARPU_PRIORITY = constant('PRIORITY')
    FSTARPU_EXECUTE_ON_WORKER = constant('EXECUTE_ON_WORKER')
    FSTARPU_WORKER_ORDER = constant('WORKER_ORDER')
    FSTARPU_SCHED_CTX = constant('SCHED_CTX')
    FSTARPU_EXECUTE_ON_NODE = constant('EXECUTE_ON_NODE')
    FSTARPU_NODE_SELECTION_POLICY = constant('NODE_SELECTION_POLICY')
    FSTARPU_HYPERVISOR_TAG = constant('HYPERVISOR_TAG')
    FSTARPU_POSSIBLY_PARALLEL = constant('POSSIBLY_PARALLEL')
    FSTARPU_TASK_COLOR = constant('TASK_COLOR')
    FSTARPU_TASK_SYNCHRONOUS = constant('TASK_SYNCHRONOUS')
    FSTARPU_TASK_END_DEP = constant('TASK_END_DEP')
    FSTARPU_TAG = constant('TAG')
    FSTARPU_TAG_ONLY = constant('TAG_ONLY')
    FSTARPU_FLOPS = constant('FLOPS')

    FSTARPU_SCHED_CTX_POLICY_NAME = constant('SCHED_CTX_POLICY_NAME')
    FSTARPU_SCHED_CTX_POLICY_STRUCT = constant('SCHED_CTX_POLICY_STRUCT')
    FSTARPU_SCHED_CTX_POLICY_INIT = constant('SCHED_CTX_POLICY_INIT')
    FSTARPU_SCHED_CTX_USER_DATA = constant('SCHED_CTX_USER_DATA')
    FSTARPU_SCHED_CTX_POLICY_MIN_PRIO = constant('SCHED_CTX_POLICY_MIN_PRIO')
    FSTARPU_SCHED_CTX_POLICY_MAX_PRIO = constant('SCHED_CTX_POLICY_MAX_PRIO')
    FSTARPU_SCHED_CTX_HIERARCHY_LEVEL = constant('SCHED_CTX_HIERARCHY_LEVEL')
    FSTARPU_SCHED_CTX_NESTED = constant('SCHED_CTX_NESTED')
    FSTARPU_SCHED_CTX_AWAKE_WORKERS = constant('SCHED_CTX_AWAKE_WORKERS')

    FSTARPU_CPU_WORKER = constant('CPU_WORKER')
    FSTARPU_CUDA_WORKER = constant('CUDA_WORKER')
    FSTARPU_OPENCL_WORKER = constant('OPENCL_WORKER')
    FSTARPU_ANY_WORKER = constant('ANY_WORKER')
    FSTARPU_NOWHERE = constant('NOWHERE')
    FSTARPU_CPU = constant('CPU')
    FSTARPU_CUDA = constant('CUDA')
    FSTARPU_OPENCL = constant('OPENCL')

    FSTARPU_CUDA_ASYNC = constant('CUDA_ASYNC')
    FSTARPU_OPENCL_ASYNC = constant('OPENCL_ASYNC')
    FSTARPU_CODELET_SIMGRID_EXECUTE = constant('CODELET_SIMGRID_EXECUTE')
    FSTARPU_CODELET_SIMGRID_EXECUTE_AND_INJECT = constant('CODELET_SIMGRID_EXECUTE_AND_INJECT')
    FSTARPU_SEQ = constant('SEQ')
    FSTARPU_SPMD = constant('SPMD')
    FSTARPU_FORKJOIN = constant('FORKJOIN')

    FSTARPU_HISTORY_BASED = constant('HISTORY_BASED')
    FSTARPU_REGRESSION_BASED = constant('REGRESSION_BASED')
    FSTARPU_NL_REGRESSION_BASED = constant('NL_REGRESSION_BASED')
    FSTARPU_MULTIPLE_REGRESSION_BASED = constant('MULTIPLE_REGRESSION_BASED')

    FSTARPU_NMAXBUFS = int(p_to_ip(constant('NMAXBUFS')), c_int)
    FSTARPU_DEFAULT_PRIO = int(p_to_ip(constant('DEFAULT_PRIO')), c_int)
  end subroutine

  subroutine load_sizes()
    FSTARPU_SZ_C_CHAR = bytes_in(storage_size(c_null_char))
    FSTARPU_SZ_C_INT = bytes_in(storage_size(0_c_int))
    FSTARPU_SZ_C_SIZE_T = bytes_in(storage_size(0_c_size_t))
    FSTARPU_SZ_C_INTPTR_T = bytes_in(storage_size(0_c_intptr_t))
    FSTARPU_SZ_C_PTR = FSTARPU_SZ_C_INTPTR_T
    FSTARPU_SZ_C_FLOAT = bytes_in(storage_size(0.0_c_float))
    FSTARPU_SZ_C_DOUBLE = bytes_in(storage_size(0.0_c_double))

    FSTARPU_SZ_CHARACTER = bytes_in(storage_size(' '))
    FSTARPU_SZ_INTEGER = bytes_in(storage_size(0))
    FSTARPU_SZ_REAL = bytes_in(storage_size(0.0))
    FSTARPU_SZ_DOUBLE_PRECISION = bytes_in(storage_size(0d0))
    FSTARPU_SZ_COMPLEX = bytes_in(storage_size((0.0, 0.0)))

    FSTARPU_SZ_INT4 = bytes_in(storage_size(0_4))
    FSTARPU_SZ_INT8 = bytes_in(storage_size(0_8))
    FSTARPU_SZ_REAL4 = bytes_in(storage_size(0.0_4))
    FSTARPU_SZ_REAL8 = bytes_in(storage_size(0.0_8))
    FSTARPU_SZ_COMPLEX4 = bytes_in(storage_size((0.0_4, 0.0_4)))
    FSTARPU_SZ_COMPLEX8 = bytes_in(storage_size((0.0_8, 0.0_8)))
  end subroutine

end module fstarpu_mod
