install_man('derivefs.1', 'derivefs-rules.5')
