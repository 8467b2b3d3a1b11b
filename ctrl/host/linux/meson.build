ctrl_sources += files('claims.c', 'filter.c', 'rules.c', 'service.c', 'steering.c', 'survey.c')
