-- The measured figures on the page of `edgeproof explain`, one in a row. Those under a condition are named by
-- their limit's label, and the others as in --json.
--
--   section    item                     figures
--   images                              how many were read, mapped and tried under each condition
--   deletion                            the test that covers the hottest tenth of each map
--   marked                              the tests against the masks
--   limit      a figure's name          the limit that a level must meet
--   class      a class                  its images and mistakes
--   picture    an image's path          the confidence in its answer
--   condition  precision/name/level     what each limit is about, and the share of unchanged answers
SELECT s.run_id, f.section, f.item, f.figure, f.value
FROM ep_stage s
JOIN ep_explanation_figure f ON f.result_id = s.result_id
