import type { ObjectDocument } from '../api/types.ts';
import { Empty } from '../ui/empty.tsx';
import { Icon } from '../ui/icon.tsx';
import { More, useFirst } from '../ui/more.tsx';
import { toast } from '../ui/toasts.tsx';

const KEY = /^(\s*(?:- )*)([\w./-]+:)( .*|)$/;

export function Yaml({ yaml, object }: ObjectDocument) {
  const [lines, rest] = useFirst(yaml?.trimEnd().split('\n') ?? [], 1000);
  if (yaml === undefined)
    return (
      <Empty icon="none" title="It does not exist">
        <p>The next apply or sync creates it, if it is still declared. Its Events may say what became of it.</p>
      </Empty>
    );
  const copy = () => void navigator.clipboard.writeText(yaml).then(() => toast('The YAML is copied.'));
  return (
    <>
      <div class="toolbar">
        <p class="muted">
          As it is in the cluster{object.kind === 'Secret' && '. A Secret’s values are never sent to this page'}.
        </p>
        {isSecureContext && (
          <button type="button" class="button end" onClick={copy}>
            <Icon name="copy" />
            Copy
          </button>
        )}
      </div>
      <pre class="code numbered">
        {lines.map((line) => {
          const [, indent, key, value] = KEY.exec(line) ?? [];
          return <span>{key ? [indent, <b>{key}</b>, value, '\n'] : `${line}\n`}</span>;
        })}
      </pre>
      <More {...rest} />
    </>
  );
}
