library_sources += files('full_step.c', 'module.c', 'rule_cache.c', 'space.c', 'stack.c', 'walker.c')
