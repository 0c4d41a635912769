import { setParams } from '../lib/router.ts';

interface Props {
  label: string;
  /** The parameter of the address that it edits. */
  param: string;
  value: string | undefined;
  options: readonly (readonly [value: string, label: string])[];
}

export function Select({ label, param, value = '', options }: Props) {
  const isListed = options.some(([one]) => one === value);
  return (
    <select aria-label={label} value={value} onChange={(event) => setParams({ [param]: event.currentTarget.value })}>
      {[...options, ...(isListed ? [] : [[value, value]])].map(([one, text]) => (
        <option key={one} value={one}>
          {text}
        </option>
      ))}
    </select>
  );
}
