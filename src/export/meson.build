program_sources += files(
  'backtrace.c',
  'branches.c',
  'call_tree.c',
  'catalog.c',
  'comparison.c',
  'comparison_change.c',
  'comparison_error.c',
  'comparison_gate.c',
  'comparison_jsonl.c',
  'comparison_match.c',
  'comparison_text.c',
  'export.c',
  'firefox.c',
  'firefox_samples.c',
  'firefox_thread.c',
  'flame_page.c',
  'flame_svg.c',
  'folded.c',
  'frame_source.c',
  'function_titles.c',
  'jsonl.c',
  'measure.c',
  'message.c',
  'origin.c',
  'otlp.c',
  'otlp_dictionary.c',
  'otlp_split.c',
  'outline.c',
  'page_json.c',
  'page_source.c',
  'page_traces.c',
  'pprof.c',
  'pprof_split.c',
  'ranking.c',
  'rule_text.c',
  'split.c',
  'svg_text.c',
  'timeline.c',
  'view.c',
  'view_lines.c',
  'view_threads.c',
  'view_top.c',
  'view_tree.c',
  'view_waits.c',
)
program_sources += viewer_page

protoc = find_program('protoc-c', native: true)

foreach name : ['otlp', 'pprof']
  generated = custom_target(
    name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--c_out=@OUTDIR@', '-I', '@CURRENT_SOURCE_DIR@', '@INPUT@'],
  )
  program_sources += generated
  
endforeach
subdir('annotate')
