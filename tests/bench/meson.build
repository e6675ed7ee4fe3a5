executable('read-loop', 'read_loop.c')
