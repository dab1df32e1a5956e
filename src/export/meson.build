program_sources += files('escape.c')
program_sources += [files('flame_page.c'), viewer_page]
program_sources += files('comparison.c', 'comparison_text.c', 'timeline.c')
program_sources += files('call_tree.c', 'export.c', 'folded.c', 'jsonl.c', 'summary.c', 'text.c')
program_sources += files('rule_text.c')
program_sources += files('backtrace.c')
program_sources += files('catalog.c', 'measure.c', 'message.c', 'origin.c', 'ranking.c')
program_sources += files('firefox.c', 'firefox_thread.c', 'otlp.c', 'otlp_dictionary.c', 'pprof.c')

protoc = find_program('protoc-c', native: true)
message_headers = []
foreach name : ['otlp', 'pprof']
  generated = custom_target(
    name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--c_out=@OUTDIR@', '-I', '@CURRENT_SOURCE_DIR@', '@INPUT@'],
  )
  program_sources += generated
  message_headers += generated[1]
endforeach
