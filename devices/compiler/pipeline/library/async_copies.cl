// The asynchronous copies, as frontend/prelude.cl spells them. The work-items share out a copy and
// do it at once, so to wait for it is a barrier.

static void copy_elements(uchar* to, size_t to_stride, const uchar* from, size_t from_stride,
                          size_t count, size_t size) {
  for (size_t i = get_local_linear_id(); i < count; i += items_in_group()) {
    uchar* const target = to + i * to_stride * size;
    const uchar* const source = from + i * from_stride * size;
#define COPY_AS(T) \
  if (size == sizeof(T)) *(T*)target = *(const T*)source
    COPY_AS(uchar);
    COPY_AS(ushort);
    COPY_AS(uint);
    COPY_AS(ulong);
    COPY_AS(uint4);
    COPY_AS(uint8);
    COPY_AS(uint16);
    COPY_AS(ulong16);
  }
}

BUILTIN ulong __async_copy(local void* to, const global void* from, size_t count, size_t stride,
                           size_t size, ulong event) {
  copy_elements(to, 1, from, stride, count, size);
  return event;
}

BUILTIN ulong __async_copy(global void* to, const local void* from, size_t count, size_t stride,
                           size_t size, ulong event) {
  copy_elements(to, stride, from, 1, count, size);
  return event;
}
