# Only their headers: the libraries are loaded when a rule first needs them.
curl_headers = dependency('libcurl').partial_dependency(compile_args: true, includes: true)
xml_headers = dependency('libxml-2.0', include_type: 'system').partial_dependency(
  compile_args: true,
  includes: true,
)
remote_needs = [store_dep, rules_dep, cc.find_library('dl', required: false)]

remote_dep = declare_dependency(
  link_with: static_library(
    'remote',
    'catalog.c',
    'connection.c',
    'crawl.c',
    'credentials.c',
    'directory_listing.c',
    'download.c',
    'exchange.c',
    'html_detection.c',
    'html_index.c',
    'libcurl.c',
    'libxml.c',
    'listing.c',
    'poll_target.c',
    'pool.c',
    'reconcile.c',
    'record_table.c',
    'remote.c',
    's3.c',
    's3_directory.c',
    's3_request.c',
    'server.c',
    'transfer.c',
    'url.c',
    'xml_listing.c',
    dependencies: [remote_needs, curl_headers, xml_headers],
  ),
  dependencies: remote_needs,
)
