kernel void add(global int* x, int amount) { x[get_local_id(0)] += amount; }
