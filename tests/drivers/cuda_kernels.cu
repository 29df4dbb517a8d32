__global__ void store_one(int* where) { *where = 1; }

void launch_store(cudaStream_t stream, int* where, unsigned threads) {
  store_one<<<1, threads, 0, stream>>>(where);
}
