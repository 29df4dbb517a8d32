__global__ void store_one(int* where) { *where = 1; }

void launch_store(cudaStream_t stream, int* where, unsigned threads) {
  store_one<<<1, threads, 0, stream>>>(where);
}

__global__ void await_flag(const volatile int* flag) {
  while (*flag == 0) {
  }
}

void launch_await(cudaStream_t stream, const int* flag) { await_flag<<<1, 1, 0, stream>>>(flag); }
