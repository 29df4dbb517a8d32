! Prints the report that its argument names.
program reports
  use support
  implicit none
  type(c_ptr) :: codelet

  call start_on_cpus()
  codelet = codelet_of(c_funloc(do_nothing))
  call fstarpu_codelet_set_name(codelet, 'idle' // c_null_char)
  call fstarpu_task_insert([codelet, c_null_ptr])
  call fstarpu_task_wait_for_all()
  select case (first_argument())
  case ('codelet')
    call fstarpu_codelet_display_stats(codelet)
  case ('context')
    call fstarpu_sched_ctx_display_workers(0)
  case ('topology')
    call fstarpu_topology_print()
  end select
  call fstarpu_shutdown()
  call fstarpu_codelet_free(codelet)
end program
