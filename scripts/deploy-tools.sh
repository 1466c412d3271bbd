# shellcheck shell=bash
# The programs that check deploy/ and .github/, and an OTLP receiver.

CONDA_TOOLS=(kubernetes-helm=4.2 kubernetes-server=1.34 etcd docker-compose=5 actionlint=1.7
  otel-tui=0.7.1)

# Debian has none of these. They go to .dev/deploy/bin, where e2e/deploy looks for them.
need_conda_tools() {
  local prefix=$STATE/deploy
  [ "$(cat "$prefix/installed.txt" 2>/dev/null)" != "${CONDA_TOOLS[*]}" ] || return 0
  have micromamba || die "please install micromamba (https://mamba.readthedocs.io) and run this" \
    "again: it fetches helm, kube-apiserver, etcd, docker-compose, actionlint and otel-tui"
  say "installing ${CONDA_TOOLS[*]} with micromamba"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${CONDA_TOOLS[@]}" >&2
  echo "${CONDA_TOOLS[*]}" >"$prefix/installed.txt"
}

need_prometheus() {
  need prometheus
  # A package of its own since Debian 13.
  need promtool promtool prometheus
  need prometheus-redis-exporter
}
