program_sources += files('escape.c', 'stand_ins.c')
program_sources += [files('flame_page.c'), viewer_page]
program_sources += files('call_tree.c', 'export.c', 'folded.c', 'jsonl.c', 'summary.c', 'text.c')
program_sources += files('rule_text.c')
program_sources += files('backtrace.c')
