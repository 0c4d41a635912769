export async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

/** What a promise rejects with. It is a failure if it resolves. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`succeeded with ${JSON.stringify(value)}`)),
    (error) => error,
  );

export const codesOf = async (promise) => {
  const error = await failureOf(promise);
  return error.problems?.map(({ code }) => code) ?? Promise.reject(error);
};
