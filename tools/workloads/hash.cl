// A task of a graph file: it hashes its inputs, works for its cost, and fills its output from the
// hash. It is launched as one group. Each work-item is a lane with its own range of every buffer,
// so no lane waits for another. hash_job.h computes the same on the host.

typedef struct {
  ulong seed;
  ulong steps;
  uint output_words;  // For each lane, as is `input_words`.
  uint input_words[16];
} Job;

static ulong stir(ulong hash) {
  hash *= 0x9e3779b97f4a7c15UL;
  return hash ^ (hash >> 32);
}

static ulong absorb(ulong hash, __global const ulong* input, uint words) {
  const ulong first = get_local_id(0) * (ulong)words;
  for (uint i = 0; i < words; ++i) hash = stir(hash ^ input[first + i]);
  return hash;
}

static void emit(ulong hash, ulong steps, __global ulong* output, uint words) {
  // The work is a chain of steps on which the output depends, so no compiler can drop it.
  if (get_local_id(0) == 0) {
    for (ulong step = 0; step < steps; ++step) hash = hash * 6364136223846793005UL + 1;
  }
  const ulong first = get_local_id(0) * (ulong)words;
  for (uint i = 0; i < words; ++i) output[first + i] = stir(hash + i);
}

__kernel void hash4(Job job, __global ulong* output, __global const ulong* in0,
                    __global const ulong* in1, __global const ulong* in2,
                    __global const ulong* in3) {
  ulong hash = stir(job.seed + get_local_id(0));
  hash = absorb(hash, in0, job.input_words[0]);
  hash = absorb(hash, in1, job.input_words[1]);
  hash = absorb(hash, in2, job.input_words[2]);
  hash = absorb(hash, in3, job.input_words[3]);
  emit(hash, job.steps, output, job.output_words);
}

__kernel void hash16(Job job, __global ulong* output, __global const ulong* in0,
                     __global const ulong* in1, __global const ulong* in2,
                     __global const ulong* in3, __global const ulong* in4,
                     __global const ulong* in5, __global const ulong* in6,
                     __global const ulong* in7, __global const ulong* in8,
                     __global const ulong* in9, __global const ulong* in10,
                     __global const ulong* in11, __global const ulong* in12,
                     __global const ulong* in13, __global const ulong* in14,
                     __global const ulong* in15) {
  ulong hash = stir(job.seed + get_local_id(0));
  hash = absorb(hash, in0, job.input_words[0]);
  hash = absorb(hash, in1, job.input_words[1]);
  hash = absorb(hash, in2, job.input_words[2]);
  hash = absorb(hash, in3, job.input_words[3]);
  hash = absorb(hash, in4, job.input_words[4]);
  hash = absorb(hash, in5, job.input_words[5]);
  hash = absorb(hash, in6, job.input_words[6]);
  hash = absorb(hash, in7, job.input_words[7]);
  hash = absorb(hash, in8, job.input_words[8]);
  hash = absorb(hash, in9, job.input_words[9]);
  hash = absorb(hash, in10, job.input_words[10]);
  hash = absorb(hash, in11, job.input_words[11]);
  hash = absorb(hash, in12, job.input_words[12]);
  hash = absorb(hash, in13, job.input_words[13]);
  hash = absorb(hash, in14, job.input_words[14]);
  hash = absorb(hash, in15, job.input_words[15]);
  emit(hash, job.steps, output, job.output_words);
}
