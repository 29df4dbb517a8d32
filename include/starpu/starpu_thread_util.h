/* Thread calls that abort on an error. The try and timed forms give 0, EBUSY or ETIMEDOUT. */
#include <starpu.h>

#ifndef SIDUS_STARPU_THREAD_UTIL_H
#define SIDUS_STARPU_THREAD_UTIL_H

static __inline__ int sidus_pthread_check(int status, int allowed, const char* call, const char* file,
                                          int line) {
  if (STARPU_UNLIKELY(status != 0 && status != allowed)) {
    fprintf(stderr, "%s:%d: %s failed: %s\n", file, line, call, strerror(status));
    abort();
  }
  return status;
}
#define SIDUS_PTHREAD_TRY(call, allowed) sidus_pthread_check((call), (allowed), #call, __FILE__, __LINE__)
#define SIDUS_PTHREAD_CALL(call) ((void)SIDUS_PTHREAD_TRY(call, 0))

#define STARPU_PTHREAD_CREATE(thread, attributes, routine, argument) \
  SIDUS_PTHREAD_CALL(pthread_create((thread), (attributes), (routine), (argument)))
#define STARPU_PTHREAD_CREATE_ON(name, thread, attributes, routine, argument, host) \
  STARPU_PTHREAD_CREATE(thread, attributes, routine, argument)
#define STARPU_PTHREAD_JOIN(thread, result) SIDUS_PTHREAD_CALL(pthread_join((thread), (result)))

#define STARPU_PTHREAD_MUTEX_INIT(mutex, attributes) \
  SIDUS_PTHREAD_CALL(pthread_mutex_init((mutex), (attributes)))
#define STARPU_PTHREAD_MUTEX_INIT0 STARPU_PTHREAD_MUTEX_INIT
#define STARPU_PTHREAD_MUTEX_DESTROY(mutex) SIDUS_PTHREAD_CALL(pthread_mutex_destroy((mutex)))
#define STARPU_PTHREAD_MUTEX_LOCK(mutex) SIDUS_PTHREAD_CALL(pthread_mutex_lock((mutex)))
#define STARPU_PTHREAD_MUTEX_UNLOCK(mutex) SIDUS_PTHREAD_CALL(pthread_mutex_unlock((mutex)))
#define STARPU_PTHREAD_MUTEX_TRYLOCK(mutex) SIDUS_PTHREAD_TRY(pthread_mutex_trylock(mutex), EBUSY)
#define STARPU_PTHREAD_MUTEX_LOCK_SCHED STARPU_PTHREAD_MUTEX_LOCK
#define STARPU_PTHREAD_MUTEX_TRYLOCK_SCHED STARPU_PTHREAD_MUTEX_TRYLOCK
#define STARPU_PTHREAD_MUTEX_UNLOCK_SCHED STARPU_PTHREAD_MUTEX_UNLOCK

#define STARPU_PTHREAD_COND_INIT(condition, attributes) \
  SIDUS_PTHREAD_CALL(pthread_cond_init((condition), (attributes)))
#define STARPU_PTHREAD_COND_INIT0 STARPU_PTHREAD_COND_INIT
#define STARPU_PTHREAD_COND_DESTROY(condition) SIDUS_PTHREAD_CALL(pthread_cond_destroy((condition)))
#define STARPU_PTHREAD_COND_SIGNAL(condition) SIDUS_PTHREAD_CALL(pthread_cond_signal((condition)))
#define STARPU_PTHREAD_COND_BROADCAST(condition) SIDUS_PTHREAD_CALL(pthread_cond_broadcast((condition)))
#define STARPU_PTHREAD_COND_WAIT(condition, mutex) SIDUS_PTHREAD_CALL(pthread_cond_wait((condition), (mutex)))
#define STARPU_PTHREAD_COND_TIMEDWAIT(condition, mutex, deadline) \
  SIDUS_PTHREAD_TRY(pthread_cond_timedwait(condition, mutex, deadline), ETIMEDOUT)

#define STARPU_PTHREAD_KEY_CREATE(key, destructor) SIDUS_PTHREAD_CALL(pthread_key_create((key), (destructor)))
#define STARPU_PTHREAD_KEY_DELETE(key) SIDUS_PTHREAD_CALL(pthread_key_delete((key)))
#define STARPU_PTHREAD_SETSPECIFIC(key, value) SIDUS_PTHREAD_CALL(pthread_setspecific((key), (value)))
#define STARPU_PTHREAD_GETSPECIFIC(key) pthread_getspecific(key)

#define STARPU_PTHREAD_RWLOCK_INIT(lock, attributes) \
  SIDUS_PTHREAD_CALL(pthread_rwlock_init((lock), (attributes)))
#define STARPU_PTHREAD_RWLOCK_INIT0 STARPU_PTHREAD_RWLOCK_INIT
#define STARPU_PTHREAD_RWLOCK_DESTROY(lock) SIDUS_PTHREAD_CALL(pthread_rwlock_destroy((lock)))
#define STARPU_PTHREAD_RWLOCK_RDLOCK(lock) SIDUS_PTHREAD_CALL(pthread_rwlock_rdlock((lock)))
#define STARPU_PTHREAD_RWLOCK_WRLOCK(lock) SIDUS_PTHREAD_CALL(pthread_rwlock_wrlock((lock)))
#define STARPU_PTHREAD_RWLOCK_UNLOCK(lock) SIDUS_PTHREAD_CALL(pthread_rwlock_unlock((lock)))
#define STARPU_PTHREAD_RWLOCK_TRYRDLOCK(lock) SIDUS_PTHREAD_TRY(pthread_rwlock_tryrdlock(lock), EBUSY)
#define STARPU_PTHREAD_RWLOCK_TRYWRLOCK(lock) SIDUS_PTHREAD_TRY(pthread_rwlock_trywrlock(lock), EBUSY)

#define STARPU_PTHREAD_BARRIER_INIT(barrier, attributes, count) \
  SIDUS_PTHREAD_CALL(pthread_barrier_init((barrier), (attributes), (count)))
#define STARPU_PTHREAD_BARRIER_DESTROY(barrier) SIDUS_PTHREAD_CALL(pthread_barrier_destroy((barrier)))
#define STARPU_PTHREAD_BARRIER_WAIT(barrier) \
  ((void)SIDUS_PTHREAD_TRY(pthread_barrier_wait(barrier), PTHREAD_BARRIER_SERIAL_THREAD))

#endif
