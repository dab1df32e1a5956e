library_sources += files('builder.c', 'lazy.c')
library_sources += files('../object/imports.c','../walk/branch_chain.c','../walk/call_graph.c','../walk/call_evidence.c','../walk/lost_return.c','../walk/precise.c')
