import type { Problem } from '../api/types.ts';
import { Callout } from '../ui/callout.tsx';
import { More, useFirst } from '../ui/more.tsx';
import { Prose } from '../ui/prose.tsx';
import { ObjectName } from './object-name.tsx';

export function ProblemText({ problem: { cluster, object, file, line, message, hint } }: { problem: Problem }) {
  return (
    <>
      {cluster && <span class="tag">{cluster}</span>} {file && <code>{line ? `${file}:${line}` : file} </code>}
      {object && (
        <>
          <ObjectName object={object} />:{' '}
        </>
      )}
      {object ? message.replace(/\.?$/, '.') : <Prose text={message} />}{' '}
      {hint && (
        <span class="muted">
          <Prose text={hint} />
        </span>
      )}
    </>
  );
}

type List = readonly Problem[] | undefined;

/** A document's errors and warnings. */
export function Problems({ errors = [], warnings = [] }: { errors?: List; warnings?: List }) {
  return (
    <>
      {errors.length > 0 && (
        <Callout tone="bad" icon="failed" role="alert">
          <ProblemList label="Error" problems={errors} />
        </Callout>
      )}
      {warnings.length > 0 && (
        <Callout tone="warn" icon="warning">
          <ProblemList label="Warning" problems={warnings} />
        </Callout>
      )}
    </>
  );
}

function ProblemList({ label, problems }: { label: string; problems: readonly Problem[] }) {
  const [shown, rest] = useFirst(problems, 5);
  return (
    <>
      <ul class="stack tight">
        {shown.map((problem, index) => (
          <li key={index}>
            <span class="unseen">{label}: </span>
            <ProblemText problem={problem} />
          </li>
        ))}
      </ul>
      <More {...rest} />
    </>
  );
}
