import type { Change } from '../api/types.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { objectKey } from '../domain/paths.ts';
import { classes } from '../lib/text.ts';
import { More, useFirst } from '../ui/more.tsx';
import type { Tone } from '../ui/status.tsx';
import { Fields } from './fields.tsx';
import { CHANGES, type Action } from './words.ts';

interface Props {
  title: string;
  changes: readonly Change[];
  home: string | undefined;
  isDanger?: boolean;
  /** Other words than a plan's. */
  verbs?: Partial<Record<Action, string>>;
}

export function ChangeList({ title, changes, home, isDanger, verbs }: Props) {
  const [shown, rest] = useFirst(changes, 50);
  if (changes.length === 0) return null;
  return (
    <div class={classes('card changes', isDanger && 'danger')} role="group" aria-label={title}>
      <h3>
        {title} <span class="count">{changes.length.toLocaleString('en')}</span>
      </h3>
      <ul>
        {shown.map(({ action, object, fields, notes, unchecked }) => (
          <li key={objectKey(object) + notes[0]}>
            <div class="change-head">
              <Sign {...CHANGES[action]} verb={verbs?.[action] ?? CHANGES[action].verb} />
              <ObjectName object={object} home={home} />
              <span class="muted">{[...notes, ...(unchecked ? [`unchecked: ${unchecked}`] : [])].join('; ')}</span>
            </div>
            {fields.length > 0 && <Fields fields={fields} />}
          </li>
        ))}
      </ul>
      <More {...rest} />
    </div>
  );
}

export function Sign({ sign, tone, verb }: { sign: string; tone: Tone; verb: string }) {
  return (
    <span class={`sign ${tone}`}>
      <code aria-hidden="true">{sign}</code>
      {verb}
    </span>
  );
}
