worker_script = import('fs').read('worker.sh').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'worker_script.h',
  configuration: {'WORKER_SCRIPT': '"' + worker_script.replace('\n', '\\n') + '"'},
)

run_dep = declare_dependency(
  link_with: static_library(
    'run',
    'direct.c',
    'filling.c',
    'launch.c',
    'local.c',
    'outcome.c',
    'readers.c',
    'scan.c',
    'script.c',
    'slurm.c',
    'slurm_crew.c',
    'slurm_queue.c',
    'slurm_task.c',
    'slurm_tools.c',
    'spawn.c',
    dependencies: [loop_dep, store_dep, rules_dep],
  ),
  dependencies: [loop_dep, store_dep, rules_dep],
)
