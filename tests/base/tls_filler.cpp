// Takes a little of the static thread-local storage.

[[gnu::tls_model("initial-exec")]] static thread_local long taken;

extern "C" long* filler() { return &taken; }
