import { TrueupError } from '../base/errors.ts';
import { parsePath } from '../objects/data/path.ts';
import type { Setting } from '../sources/index.ts';

/** Parses the value of `--set`: `KEY.PATH=VALUE`, or `COMPONENT:KEY.PATH=VALUE`. */
export function parseSetting(written: string): Setting {
  const [, component, key = '', text = ''] = /^(?:([\w.-]+):)?([^=]+)=(.*)$/s.exec(written) ?? [];
  const path = key.startsWith('/') ? undefined : parsePath(key);
  // What seems to be a key after a colon may be the start of a value: `--set password:a=b`.
  const flag = `--set ${/^[\w.-]+(?=[:=[])/.exec(written)?.[0] ?? ''}`.trim();
  if (/^[^[{"].*,[\w.-]+=|^\{[^:]+\}$/s.test(text))
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `${flag} looks like Helm's way of writing several values`,
      hint: `repeat --set, and write a list as [a, b]; for text like that, use double quotes: --set 'KEY="…"'`,
    });
  if (path?.every((step) => typeof step === 'string')) return { name: '--set', component, path, text };
  // The value is not quoted: it may be a secret.
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `${flag} must be KEY=VALUE, with dots between nested keys`,
    hint: "a list is set whole: --set 'hosts=[a, b]'",
  });
}
