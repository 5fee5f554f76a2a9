// A C++ program that knows nothing of Tideline. It loads each library that it is given, and calls
// the `main` of those that have one.

#include <iostream>
#include <span>

#include <dlfcn.h>

int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      std::cerr << dlerror() << '\n';
      return 1;
    }
    const auto entry = reinterpret_cast<int (*)()>(dlsym(library, "main"));
    if (entry != nullptr && entry() != 0) return 1;
  }
}
