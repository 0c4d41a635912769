import type { ObjectDocument } from '../api/types.ts';
import { Empty } from '../ui/empty.tsx';
import { Status } from '../ui/status.tsx';
import { Time } from '../ui/time.tsx';

export function Events({ events }: ObjectDocument) {
  if (events.length === 0)
    return (
      <Empty icon="waiting" title="No recent Events">
        <p>Kubernetes keeps them for about an hour. New ones appear here by themselves.</p>
      </Empty>
    );
  return (
    <ul class="card lines">
      {events.map(({ type, reason, message, count, time, source }, index) => (
        <li key={index}>
          <Status
            look={
              type === 'Warning'
                ? { label: `Warning: ${reason}`, icon: 'warning', tone: 'warn' }
                : { label: reason, icon: 'info', tone: 'quiet' }
            }
          />
          {count > 1 && <span class="count">{count} times</span>}
          <span class="muted">{source}</span>
          <Time at={time} />
          <p>{message}</p>
        </li>
      ))}
    </ul>
  );
}
