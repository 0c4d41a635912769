import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { call } from '../api/client.ts';
import type { LogsQuery } from '../api/types.ts';
import { useRequest } from '../api/use-request.ts';
import { Result } from '../domain/result.tsx';
import { setParams, useParam } from '../lib/router.ts';
import { Empty } from '../ui/empty.tsx';
import { Select } from '../ui/select.tsx';

const TERMINAL_COLOURS = /\u001b\[[\d;]*m/g;

export function Logs({ id, pod, containers }: { id: string; pod: LogsQuery; containers: readonly string[] }) {
  const container = useParam('container') ?? containers[0];
  const previous = useParam('previous') ? 'true' : undefined;
  const [follows, setFollows] = useState(true);
  const query: LogsQuery = { cluster: pod.cluster, namespace: pod.namespace, name: pod.name, container, previous };
  const loaded = useRequest((signal) => call('GET /api/v1/apps/{id}/logs', { id, query, signal }), [id, query], {
    every: follows ? 2000 : undefined,
  });
  const text = loaded.document?.lines.join('\n').replace(TERMINAL_COLOURS, '');
  const ref = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    if (follows) ref.current?.scrollTo(0, ref.current.scrollHeight);
  }, [text, follows]);

  return (
    <>
      <div class="toolbar">
        <Select
          label="Container"
          param="container"
          value={container}
          options={containers.map((name) => [name, name])}
        />
        <label class="check">
          <input
            type="checkbox"
            checked={Boolean(previous)}
            onChange={() => setParams({ previous: previous ? undefined : 'true' })}
          />
          Before its last restart
        </label>
        <label class="check end">
          <input type="checkbox" checked={follows} onChange={() => setFollows(!follows)} />
          Follow
        </label>
      </div>
      <Result of={loaded} loading="Reading the log">
        {() =>
          text ? (
            <pre ref={ref} class="code log" tabIndex={0}>
              {text}
            </pre>
          ) : (
            <Empty icon="none" title="The log is empty">
              <p>If the container has just restarted, look at the log from before that.</p>
            </Empty>
          )
        }
      </Result>
    </>
  );
}
