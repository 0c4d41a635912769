import type { Runtime } from '../../runtime/index.ts';
import type { ControllerDefinition, HookContext } from '../definition.ts';

const LABELS = ['url', 'controller_name', 'controller_type'];
const EVENTS = { dns: 'dns_done', tls: 'tls_handshake_done' };

/** The metrics of webhook calls have Metacontroller's names, so that dashboards and alerts go on working. */
export function hookMetrics(
  runtime: Runtime,
  { kind, name }: ControllerDefinition,
  signal: AbortSignal,
): NonNullable<HookContext['observe']> {
  return (hook, url) => {
    const prefix = `metacontroller_${hook}`;
    const labels = { url, controller_name: name, controller_type: kind };
    const answered = `Calls of ${hook} hooks that were answered.`;
    const requests = runtime.counter(`${prefix}_requests_total`, answered, [...LABELS, 'code', 'method']);
    const histogram = (what: string, help: string, label: string) =>
      runtime.histogram(`${prefix}_${what}_duration_histogram_seconds`, help, [...LABELS, label]);
    const durations = histogram('request', `How long ${hook} hooks took.`, 'method');
    const underWay = `Calls of ${hook} hooks that are under way.`;
    let inFlight = 0;
    runtime.gauge(`${prefix}_in_flight_requests`, underWay, LABELS, () => [[labels, inFlight]], signal);
    return {
      started() {
        const end = durations.startTimer({ ...labels, method: 'post' });
        inFlight++;
        return (status) => {
          inFlight--;
          end();
          if (status) requests.inc({ ...labels, code: String(status), method: 'post' });
        };
      },
      stageEnded(stage, seconds) {
        const help = `From the start of a call to the end of its ${stage} stage.`;
        histogram(stage, help, 'event').observe({ ...labels, event: EVENTS[stage] }, seconds);
      },
    };
  };
}
