// The body of a task, as in task_graph.h, for none to three ranges of inputs. It is launched as one
// work-item.

typedef struct {
  uint stamp;
  uint run;
  uint next_step;
  uint writes;
  uint wrong_inputs;
  uint rest[11];
} Cell;

static uint stamp_of(uint run, uint step, uint cell) {
  return run * 0x9e3779b1u + step * 0x85ebca6bu + cell;
}

static uint run_of(uint step, __global const Cell* output) {
  return output->run + (output->next_step > step ? 1 : 0);
}

static void check(uint step, __global Cell* output, __global const Cell* cells, uint first,
                  uint count) {
  const uint stamp = stamp_of(run_of(step, output), step, first);
  uint wrong = 0;
  for (uint i = 0; i < count; ++i) wrong += cells[i].stamp != stamp + i ? 1 : 0;
  if (wrong != 0) output->wrong_inputs += wrong;
}

static void finish(uint step, uint iterations, uint cell, __global Cell* output) {
  const uint run = run_of(step, output);
  uint hash = step + 1;
  for (uint i = 0; i < iterations; ++i) hash = (hash ^ (hash >> 15)) * 0x9e3779b1u;
  output->rest[0] = hash;
  output->stamp = stamp_of(run, step + 1, cell);
  output->run = run;
  output->next_step = step + 1;
  output->writes += 1;
}

__kernel void perform0(uint step, uint iterations, uint cell, __global Cell* output) {
  finish(step, iterations, cell, output);
}

__kernel void perform1(uint step, uint iterations, uint cell, __global Cell* output,
                       __global const Cell* a, uint a_first, uint a_count) {
  check(step, output, a, a_first, a_count);
  finish(step, iterations, cell, output);
}

__kernel void perform2(uint step, uint iterations, uint cell, __global Cell* output,
                       __global const Cell* a, __global const Cell* b, uint a_first, uint b_first,
                       uint a_count, uint b_count) {
  check(step, output, a, a_first, a_count);
  check(step, output, b, b_first, b_count);
  finish(step, iterations, cell, output);
}

__kernel void perform3(uint step, uint iterations, uint cell, __global Cell* output,
                       __global const Cell* a, __global const Cell* b, __global const Cell* c,
                       uint a_first, uint b_first, uint c_first, uint a_count, uint b_count,
                       uint c_count) {
  check(step, output, a, a_first, a_count);
  check(step, output, b, b_first, b_count);
  check(step, output, c, c_first, c_count);
  finish(step, iterations, cell, output);
}
