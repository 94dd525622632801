// Packets are positive. A work-item that reads none stores -1, and one that writes none stores 0 in `sent`.

kernel void put_one(write_only pipe int out, global int* sent, int first) {
  const int packet = first + get_global_id(0);
  sent[get_global_id(0)] = write_pipe(out, &packet) == 0 ? packet : 0;
}

kernel void get_one(read_only pipe int in, global int* got) {
  if (read_pipe(in, &got[get_global_id(0)]) < 0) got[get_global_id(0)] = -1;
}

kernel void put_reserved(write_only pipe int out, global int* sent, int first) {
  global int* packet = &sent[get_global_id(0)];
  reserve_id_t id = reserve_write_pipe(out, 1);
  *packet = is_valid_reserve_id(id) ? first + get_global_id(0) : 0;
  if (is_valid_reserve_id(id)) {
    write_pipe(out, id, 0, packet);
    commit_write_pipe(out, id);
  }
}

kernel void query(write_only pipe int end, global int* answers) {
  answers[0] = get_pipe_num_packets(end);
  answers[1] = get_pipe_max_packets(end);
}

void put_as_group(write_only pipe int out, int packet) {
  reserve_id_t id = work_group_reserve_write_pipe(out, get_local_size(0));
  if (is_valid_reserve_id(id)) {
    write_pipe(out, id, get_local_id(0), &packet);
    work_group_commit_write_pipe(out, id);
  }
}

kernel void put_group(write_only pipe int out, int first) {
  put_as_group(out, first + get_global_id(0));
}

kernel void get_group(read_only pipe int in, global int* got) {
  got[get_global_id(0)] = -1;
  reserve_id_t id = work_group_reserve_read_pipe(in, get_local_size(0));
  if (is_valid_reserve_id(id)) {
    read_pipe(in, id, get_local_id(0), &got[get_global_id(0)]);
    work_group_commit_read_pipe(in, id);
  }
}

// These two move the counters and touch no packet.
kernel void skip_write(write_only pipe int out, int count) {
  commit_write_pipe(out, reserve_write_pipe(out, count));
}
kernel void skip_read(read_only pipe int in, int count) {
  commit_read_pipe(in, reserve_read_pipe(in, count));
}

// Writes 1 to 6 through three reservations, which it fills backwards and commits last first.
kernel void put_out_of_order(write_only pipe int out, global int* seen) {
  reserve_id_t ids[3];
  for (int i = 0; i < 3; ++i) ids[i] = reserve_write_pipe(out, i + 1);
  int packet = 6;
  seen[0] = write_pipe(out, ids[2], 3, &packet);
  seen[1] = write_pipe(out, CLK_NULL_RESERVE_ID, 0, &packet);
  seen[2] =
      is_valid_reserve_id(reserve_write_pipe(out, 0)) || is_valid_reserve_id(reserve_write_pipe(out, ~0U));
  for (int i = 2; i >= 0; --i) {
    for (int index = i; index >= 0; --index, --packet) write_pipe(out, ids[i], index, &packet);
    commit_write_pipe(out, ids[i]);
    seen[5 - i] = get_pipe_num_packets(out);
  }
}

kernel void get_out_of_order(read_only pipe int in, global int* got) {
  reserve_id_t first = reserve_read_pipe(in, 4);
  reserve_id_t second = reserve_read_pipe(in, 2);
  for (int i = 0; i < 2; ++i) read_pipe(in, second, i, &got[4 + i]);
  commit_read_pipe(in, second);
  for (int i = 0; i < 4; ++i) read_pipe(in, first, i, &got[i]);
  commit_read_pipe(in, first);
}

// Each work-item moves `runs` runs of 5, and waits for the other end when it must.
kernel void put_waiting(write_only pipe int out, int runs) {
  for (int run = 0; run < runs;) {
    reserve_id_t id = reserve_write_pipe(out, 5);
    if (!is_valid_reserve_id(id)) continue;
    for (int i = 0; i < 5; ++i) {
      const int packet = 1 + (get_global_id(0) * runs + run) * 5 + i;
      write_pipe(out, id, i, &packet);
    }
    commit_write_pipe(out, id);
    ++run;
  }
}

kernel void get_waiting(read_only pipe int in, global int* got, int runs) {
  for (int run = 0; run < runs;) {
    reserve_id_t id = reserve_read_pipe(in, 5);
    if (!is_valid_reserve_id(id)) continue;
    for (int i = 0; i < 5; ++i) read_pipe(in, id, i, &got[(get_global_id(0) * runs + run) * 5 + i]);
    commit_read_pipe(in, id);
    ++run;
  }
}

typedef struct {
  char tag;
  long16 rows[7];
} Large;

// Through every address space, in the largest packet and the smallest.
kernel void put_types(write_only pipe Large large, write_only pipe char small) {
  constant char letter = 'x';
  local Large packet;
  packet.tag = 7;
  for (int i = 0; i < 7; ++i) packet.rows[i] = (long16)(100 + i);
  write_pipe(large, &packet);
  write_pipe(small, &letter);
  write_pipe(small, &packet.tag);
}

kernel void get_types(read_only pipe Large large, read_only pipe char small, global int* got) {
  Large packet;
  local char letters[2];
  got[0] = read_pipe(large, &packet) + read_pipe(small, letters) + read_pipe(small, letters + 1);
  got[1] = packet.tag;
  got[2] = packet.rows[6].sf;
  got[3] = letters[0];
  got[4] = letters[1];
}

kernel void takes_buffer(global int* numbers) {}
