local kube = import 'kube.libsonnet';
local params = { pager: false } + std.extVar('params');

// Objects may be nested at any depth.
{
  alerts: {
    routing: kube.configMap('alerts', { environment: std.extVar('env'), pager: std.toString(params.pager) }),
  },
}
