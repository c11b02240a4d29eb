defaults:
  - default

app_name: icl-train
header: |
  Train GPT-2 models on in-context regression, test them under label noise, and store the results.

    icl-train noise=poisson sigma_train=0.4 model=small          one job
    icl-train -m noise=gaussian,uniform sigma_train=0,0.2,0.6    every combination
    icl-train -m sigma_train=0,0.6 train.init_from=pretrained    fine-tune the converged model
    icl-train experiment=fig4 model=pretrained                   test that model; trains nothing
    icl-train -m model=pretrained defence=none,filter,average    test it behind each defence
    icl-train experiment=fig3                                    one of the paper's grids
    icl-train noise=student_t sigma_train=1 eval=robust          against robust fits and the floor
    icl-train experiment=transfer,shrinkage,influence            three studies beyond the paper
    icl-train experiment=all --plan                              jobs and training time; runs nothing

  test_noise takes the same names as noise. Repeating a command resumes it.
