from icl_noise.report.main import main

if __name__ == "__main__":
    main()
