kernel void put(write_only pipe int out) {
  const int packet = 1 + get_global_id(0);
  reserve_id_t id = sub_group_reserve_write_pipe(out, get_sub_group_size());
  if (is_valid_reserve_id(id)) {
    write_pipe(out, id, get_sub_group_local_id(), &packet);
    sub_group_commit_write_pipe(out, id);
  }
}

kernel void get(read_only pipe int in, global int* got) {
  reserve_id_t id = sub_group_reserve_read_pipe(in, get_sub_group_size());
  if (is_valid_reserve_id(id)) {
    read_pipe(in, id, get_sub_group_local_id(), &got[get_global_id(0)]);
    sub_group_commit_read_pipe(in, id);
  }
}
