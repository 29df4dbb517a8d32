! Makes the mistake that its argument names, which must end it with a message.
program misuse
  use support
  implicit none
  integer(c_int), target :: number
  type(c_ptr) :: codelet, handle
  integer :: i

  codelet = fstarpu_codelet_allocate()
  call fstarpu_codelet_set_name(codelet, 'stray' // c_null_char)
  if (first_argument() == 'before-init') call fstarpu_codelet_add_buffer(codelet, FSTARPU_RW)
  call start_on_cpus()
  number = 0
  handle = handle_of(c_loc(number))

  select case (first_argument())
  case ('null-codelet')
    call fstarpu_codelet_set_name(c_null_ptr, 'name' // c_null_char)
  case ('not-a-mode')
    call fstarpu_codelet_add_buffer(codelet, FSTARPU_VALUE)
  case ('nine-modes')
    do i = 1, 9
      call fstarpu_codelet_add_buffer(codelet, FSTARPU_R)
    end do
  case ('five-kernels')
    do i = 1, 5
      call fstarpu_codelet_add_cpu_func(codelet, c_funloc(do_nothing))
    end do
  case ('no-worker')
    call fstarpu_codelet_add_cuda_func(codelet, c_funloc(do_nothing))
    call fstarpu_task_insert([codelet, c_null_ptr])
  case ('no-mode')
    call fstarpu_task_insert([codelet, handle, c_null_ptr])
  case ('number-by-value')
    call fstarpu_task_insert([codelet, FSTARPU_PRIORITY, fstarpu_int_to_cptr(3), c_null_ptr])
  case ('two-arguments')
    call fstarpu_task_insert([codelet, FSTARPU_VALUE, c_loc(number), FSTARPU_SZ_C_INT, &
                              FSTARPU_CL_ARGS_NFREE, c_loc(number), FSTARPU_SZ_C_INT, c_null_ptr])
  case ('two-predecessors')
    call fstarpu_task_declare_deps(fstarpu_task_create(), 2, fstarpu_task_create())
  case ('negative-count')
    call fstarpu_data_handle_array_free(fstarpu_data_handle_array_alloc(-1))
  end select
  call fstarpu_data_unregister(handle)
  call fstarpu_shutdown()
end program
