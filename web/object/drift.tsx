import type { ObjectDocument } from '../api/types.ts';
import { sentence } from '../lib/text.ts';
import { Fields } from '../plan/fields.tsx';
import { Callout } from '../ui/callout.tsx';
import { Empty } from '../ui/empty.tsx';
import { Time } from '../ui/time.tsx';

export function Drift({ drift, managers, summary }: ObjectDocument & { summary: string | undefined }) {
  return (
    <>
      {summary && (
        <Callout tone="warn" icon="drift">
          {sentence(summary)}
        </Callout>
      )}
      {drift.length > 0 && (
        <div class="stack tight">
          <h3>From what is live, back to what was applied</h3>
          <div class="card">
            <Fields fields={drift} />
          </div>
        </div>
      )}
      {!summary && drift.length === 0 && (
        <Empty icon="ok" title="No drift">
          <p>Nobody has changed a field that trueup applied.</p>
        </Empty>
      )}
      {managers.length > 0 && (
        <div class="stack tight">
          <h3>Who wrote to it</h3>
          <ul class="card lines">
            {managers.map(({ manager, time }, index) => (
              <li key={index}>
                <code>{manager}</code>
                <Time at={time} />
              </li>
            ))}
          </ul>
        </div>
      )}
    </>
  );
}
