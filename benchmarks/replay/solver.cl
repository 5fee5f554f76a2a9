// Conjugate gradients on one device, with no atomics. A dot product is left as one part for each
// group, and whoever needs it adds those up.

void store_part(double term, local double* terms, global double* parts) {
  const size_t lane = get_local_id(0);
  terms[lane] = term;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane < 16) {
    for (size_t i = lane + 16; i < get_local_size(0); i += 16) term += terms[i];
    terms[lane] = term;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane != 0) return;
  for (size_t i = 1; i < 16; ++i) term += terms[i];
  parts[get_group_id(0)] = term;
}

// Each work-item fetches one part, so that all come from memory at once.
void fetch(global const double* parts, local double* copy) {
  if (get_local_id(0) < get_num_groups(0)) copy[get_local_id(0)] = parts[get_local_id(0)];
}

double total(local const double* parts) {
  double sum = 0;
  for (size_t i = 0; i < get_num_groups(0); ++i) sum += parts[i];
  return sum;
}

kernel void apply(uint side, global const double* p, global const double* r, global double* q,
                  global double* pq, global double* rr) {
  local double pq_terms[256], rr_terms[256];
  const uint i = get_global_id(0), n = side * side;
  if (i < n) {
    q[i] = 4 * p[i] - (i % side > 0 ? p[i - 1] : 0) - (i % side + 1 < side ? p[i + 1] : 0) -
           (i >= side ? p[i - side] : 0) - (i + side < n ? p[i + side] : 0);
  }
  store_part(i < n ? p[i] * q[i] : 0, pq_terms, pq);
  store_part(i < n ? r[i] * r[i] : 0, rr_terms, rr);
}

kernel void advance(uint side, global const double* pq, global const double* rr,
                    global const double* p, global const double* q, global double* x,
                    global double* r, global double* next_rr) {
  local double terms[256], pq_parts[256], rr_parts[256];
  const uint i = get_global_id(0), n = side * side;
  fetch(pq, pq_parts);
  fetch(rr, rr_parts);
  barrier(CLK_LOCAL_MEM_FENCE);
  const double alpha = total(rr_parts) / total(pq_parts);
  if (i < n) {
    x[i] += alpha * p[i];
    r[i] -= alpha * q[i];
  }
  store_part(i < n ? r[i] * r[i] : 0, terms, next_rr);
}

kernel void turn(uint side, double tolerance, global const double* rr, global const double* next_rr,
                 global const double* r, global double* p, global int* steps,
                 global int* is_solved) {
  local double rr_parts[256], next_parts[256];
  const uint i = get_global_id(0);
  fetch(rr, rr_parts);
  fetch(next_rr, next_parts);
  barrier(CLK_LOCAL_MEM_FENCE);
  const double residual = total(next_parts);
  if (i < side * side) p[i] = r[i] + residual / total(rr_parts) * p[i];
  if (i != 0) return;
  *steps += 1;
  *is_solved = residual < tolerance * tolerance;
}
