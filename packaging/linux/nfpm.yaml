name: warmline
version: ${VERSION}
arch: ${ARCH}
section: httpd
priority: optional
maintainer: The warmline project
license: Apache-2.0
description: |
  Reverse proxy and load balancer that runs an nginx.conf unchanged
  It sizes its pools of backend connections by itself, and shows what they do.
suggests: [logrotate]
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [shadow-utils]}
scripts:
  postinstall: packaging/linux/postinstall
  preremove: packaging/linux/preremove
  postremove: packaging/linux/postremove
contents:
  - {src: "${STAGE}/warmline", dst: /usr/sbin/warmline, expand: true, file_info: {mode: 0755}}
  - {src: ../../sbin/warmline, dst: /usr/lib/warmline/nginx, type: symlink}
  - {src: "${STAGE}/warmline.8.gz", dst: /usr/share/man/man8/warmline.8.gz, expand: true, file_info: {mode: 0644}}
  - {src: packaging/linux/warmline.service, dst: /lib/systemd/system/warmline.service, packager: deb}
  - {src: packaging/linux/warmline.service, dst: /usr/lib/systemd/system/warmline.service, packager: rpm}
  - {src: packaging/linux/in-place-of-nginx.conf, dst: /usr/share/warmline/in-place-of-nginx.conf}
  - {src: packaging/linux/nginx.conf, dst: /etc/warmline/nginx.conf, type: config|noreplace}
  - {src: conf/*, dst: /etc/warmline/, type: config|noreplace}
  - {src: packaging/linux/default, dst: /etc/default/warmline, type: config|noreplace}
  - {src: packaging/linux/logrotate, dst: /etc/logrotate.d/warmline, type: config|noreplace}
  - {src: packaging/completions/warmline.bash, dst: /usr/share/bash-completion/completions/warmline}
  - {src: packaging/completions/warmline.zsh, dst: /usr/share/zsh/vendor-completions/_warmline, packager: deb}
  - {src: packaging/completions/warmline.zsh, dst: /usr/share/zsh/site-functions/_warmline, packager: rpm}
  - {src: packaging/completions/warmline.fish, dst: /usr/share/fish/vendor_completions.d/warmline.fish}
  - {src: packaging/monitoring/*, dst: /usr/share/warmline/monitoring/}
  - {src: docs/*, dst: /usr/share/doc/warmline/}
  - {src: LICENSE, dst: /usr/share/doc/warmline/copyright}
  - {src: "${STAGE}/THIRD-PARTY-NOTICES", dst: /usr/share/doc/warmline/THIRD-PARTY-NOTICES, expand: true, file_info: {mode: 0644}}
  - {dst: /etc/warmline/conf.d, type: dir}
  - {dst: /var/lib/warmline, type: dir}
  - {dst: /var/log/warmline, type: dir, file_info: {mode: 0750}}
